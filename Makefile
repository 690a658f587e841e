PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)/oldest
EXAMPLES_VENV ?= $(VENV)/examples
SITE_PACKAGES := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
PYTEST := -m pytest -q -n auto --maxprocesses 4

# The tests that do not train for long. The released skops files need the scikit-learn that wrote them.
QUICK_TESTS := tests/emc_gym/chains tests/emc_gym/data tests/emc_gym/envs tests/emc_agents/estimator \
	tests/emc_experiments/test_report.py tests/released -k "not (released and skops or ICU or Sepsis or hard_data)"

.PHONY: run test test-oldest examples lint

run: $(VENV)/installed
	$(BIN)/emc-gym benchmark

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

# A pytest plugin that a package of the main environment announces may be missing from its older release.
# The oldest matplotlib calls pyparsing by names that still work but are deprecated.
test-oldest: $(OLDEST)/installed
	OMP_NUM_THREADS=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(OLDEST)/bin/python $(PYTEST) -p xdist \
		-W ignore::pyparsing.PyparsingDeprecationWarning $(QUICK_TESTS)

# The empty -m brings back the tests that pyproject.toml leaves out.
examples: $(EXAMPLES_VENV)/installed
	OMP_NUM_THREADS=1 $(EXAMPLES_VENV)/bin/python -m pytest -q -m "" tests/test_examples.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# torch goes in first, at the version that the project is tested with.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# A new environment in the target's folder. A .pth file puts the main environment behind it, so that pip installs
# only what differs, and torch is not installed twice.
define LAYERED_VENV
$(BIN)/python -m venv --clear --without-pip $(@D)
echo "import site; site.addsitedir(r'$$($(BIN)/python $(SITE_PACKAGES))')" \
	> "$$($(@D)/bin/python $(SITE_PACKAGES))/main.pth"
endef

# Every dependency at its lower bound.
$(OLDEST)/installed: $(VENV)/installed .ci/lower_bounds.py
	$(LAYERED_VENV)
	$(BIN)/python .ci/lower_bounds.py > $(OLDEST)/requirements.txt
	$(OLDEST)/bin/python -m pip install -q --no-warn-conflicts --only-binary :all: -r $(OLDEST)/requirements.txt
	touch $@

# The examples' libraries stay out of the main environment, since Tianshou needs pandas below 3.
$(EXAMPLES_VENV)/installed: $(VENV)/installed
	$(LAYERED_VENV)
	$(EXAMPLES_VENV)/bin/python -m pip install -q -e ".[examples]"
	touch $@
