import io
import json
import subprocess
import sys
import zipfile
from importlib.metadata import version

import numpy as np
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from emc_agents import RHC, EarlyClassifier, SB3Agent, Training
from emc_gym import Cost, load
from emc_gym.chains import ClassifierChain


def assert_survives(clf, data, path):
    clf.save(path)
    loaded = EarlyClassifier.load(path)
    for name in ("steps", "proba"):
        np.testing.assert_array_equal(getattr(loaded.decide(data), name), getattr(clf.decide(data), name))
    return loaded


@pytest.fixture(scope="module")
def short():
    return load("evidence", n_series=80, length=2, n_labels=2)


def test_the_default_is_arrays_and_json(default, ragged, tmp_path):
    loaded = assert_survives(default, ragged, tmp_path / "new" / "model.emc")
    assert loaded.get_params() == default.get_params()
    assert loaded.label_names_ == ragged.label_names
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(tmp_path / "new/model.emc").namelist()} == {
        "npy",
        "json",
    }


@pytest.mark.parametrize(
    "model",
    [
        "forest",
        "bayes",
        make_pipeline(StandardScaler(), LogisticRegression()),
        RandomForestClassifier(3),
        HistGradientBoostingClassifier(max_iter=3),
        GradientBoostingClassifier(n_estimators=3),
        CalibratedClassifierCV(SVC(), cv=2),
        KNeighborsClassifier(),
        ClassifierChain(LogisticRegression()),
        StackingClassifier([("bayes", GaussianNB())], cv=2),
        make_pipeline(SelectKBest(k="all"), DecisionTreeClassifier()),
    ],
    ids=lambda model: str(model)[:12],
)
@pytest.mark.filterwarnings("ignore:Features .* are constant", "ignore::RuntimeWarning:sklearn.feature_selection")
def test_models_and_delay_curves_survive(model, short, tmp_path):
    cost = Cost(miss=[2, 1], delay=lambda share: 0.2 * share**2)
    clf = EarlyClassifier("threshold", model=model, cost=cost).fit(short)
    loaded = assert_survives(clf, short, tmp_path / "model.emc")
    np.testing.assert_allclose(loaded.cost.delay_prices(2), [0, 0.05, 0.2])


def test_what_cannot_be_saved_safely_is_refused_and_the_old_file_kept(default, short, tmp_path):
    path = tmp_path / "model.emc"
    default.save(path)
    before = path.read_bytes()
    custom = make_pipeline(FunctionTransformer(lambda x: x), GaussianNB())
    with pytest.raises(TypeError, match="list of trusted types"):
        EarlyClassifier("fixed", model=custom).fit(short).save(path)
    exotic = SB3Agent(algorithm="dqn", model="bayes", steps=600, settings={"policy_kwargs": {"activation_fn": nn.ELU}})
    with pytest.raises(TypeError, match="cannot be saved as arrays"):
        EarlyClassifier(exotic).fit(short).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_damage_is_named_or_harmless(short, tmp_path):
    path, clf = tmp_path / "model.emc", EarlyClassifier("threshold", model="bayes").fit(short)
    clf.save(path)
    whole, refused = path.read_bytes(), 0
    damaged = [b"", b"id,time\n", whole[: len(whole) // 2]]
    damaged += [whole[:i] + bytes([whole[i] ^ 0x55]) + whole[i + 1 :] for i in range(0, len(whole), 23)]
    for content in damaged:
        path.write_bytes(content)
        try:
            np.testing.assert_array_equal(EarlyClassifier.load(path).predict_proba(short), clf.predict_proba(short))
        except ValueError as error:
            refused += 1
            assert "is damaged" in str(error)  # noqa: PT017
    assert refused > len(damaged) / 2


def test_a_newer_format_and_foreign_types_are_refused(short, tmp_path, rewritten):
    path, clf = tmp_path / "model.emc", EarlyClassifier("fixed", model=GaussianNB()).fit(short)
    for change, message in (
        (lambda name, old: json.dumps(json.loads(old) | {"format": 99}) if "json" in name else old, "Upgrade"),
        (lambda name, old: old.replace(b'"cost"', b'"os.system"'), "unknown type 'os.system'"),
        (lambda name, old: skops.io.dumps(FunctionTransformer(print)) if "skops" in name else old, "Untrusted"),
    ):
        clf.save(path)
        rewritten(path, path, change)
        with pytest.raises(ValueError, match=message):
            EarlyClassifier.load(path)


@pytest.mark.parametrize("name", ["auto", "ppo"])
def test_a_fresh_process_loads_it_and_the_default_needs_no_torch(name, default, ragged, tmp_path):
    clf = default if name == "auto" else EarlyClassifier(SB3Agent(steps=1)).fit(ragged)
    clf.save(tmp_path / "model.emc")
    code = "import sys, emc_agents; clf = emc_agents.EarlyClassifier.load('model.emc')"
    code += (
        "; print(clf.decide([[[1, 2, 3, 4]] * 7]).steps, 'torch' in sys.modules, 'stable_baselines3' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == f"{clf.decide([[[1, 2, 3, 4]] * 7]).steps} {name != 'auto'} {name != 'auto'}"


def test_fitting_the_default_imports_no_sb3():
    code = "import sys, emc_agents, emc_gym; data = emc_gym.load('evidence', n_series=10, length=2)"
    code += "; emc_agents.EarlyClassifier().fit(data); print('stable_baselines3' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_file_names_its_format_and_its_writer(default, tmp_path):
    default.save(tmp_path / "model.emc")
    document = json.loads(zipfile.ZipFile(tmp_path / "model.emc").read("emc-gym.json"))
    assert (document["format"], document["emc-gym"]) == (2, version("emc-gym"))


@pytest.mark.parametrize("name", ["backward-induction", "economy", "teaser", "mori", "threshold-per-label", "elects"])
def test_a_loaded_rule_turns_as_the_fitted_one(name, ragged, tmp_path):
    clf = EarlyClassifier(name, model="lstm-untrained").fit(ragged)
    loaded = assert_survives(clf, ragged, tmp_path / "model.emc")
    earliness = []
    for dial in (-1, 0.3, 1):
        clf.agent_.turn(dial)
        loaded.agent_.turn(dial)
        np.testing.assert_array_equal(loaded.decide(ragged).steps, clf.decide(ragged).steps)
        earliness.append(loaded.decide(ragged).earliness)
    assert earliness[0] == 1
    assert earliness[0] >= earliness[1] >= earliness[2] < earliness[0]


@pytest.mark.parametrize("name", ["auto", "rhc", "dqn"])
def test_any_renamed_field_is_damage(name, default, short, tmp_path, renamed_fields):
    agents = {"rhc": RHC(training=Training(epochs=1)), "dqn": SB3Agent(algorithm="dqn", model="bayes", steps=1)}
    clf = default if name == "auto" else EarlyClassifier(agents[name], budget=0.7).fit(short)
    clf.save(tmp_path / "model.emc")
    for damaged in renamed_fields(tmp_path / "model.emc", tmp_path / "damaged.emc"):
        with pytest.raises(ValueError, match="is damaged"):
            EarlyClassifier.load(damaged)


def first_trees(clf):
    return clf.agent_.model_.stages[0][0][1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda clf: object.__setattr__(first_trees(clf), "jump", -first_trees(clf).jump.astype(int)),
        lambda clf: object.__setattr__(first_trees(clf), "jump", first_trees(clf).jump.astype(int) * 10**6),
        lambda clf: object.__setattr__(first_trees(clf), "feature", first_trees(clf).feature + 13),
        lambda clf: object.__setattr__(first_trees(clf), "roots", first_trees(clf).roots + 10**6),
        lambda clf: object.__setattr__(first_trees(clf), "value_row", first_trees(clf).value_row + 200),
        lambda clf: first_trees(clf).threshold.fill(0),
        lambda clf: clf.agent_.model_.blend.weights.fill(np.nan),
        lambda clf: clf.agent_.model_.stages.pop(),
        lambda clf: setattr(clf.agent_.model_, "horizon", 9),
        lambda clf: setattr(clf.agent_.model_, "n_labels", "2"),
        lambda clf: setattr(clf.agent_.policy_, "level", np.zeros(5)),
        lambda clf: setattr(clf.agent_.policy_, "dial", 7.0),
        lambda clf: setattr(clf, "label_names_", ("one",)),
    ],
)
def test_a_value_out_of_range_is_damage(damage, short, tmp_path):
    clf = EarlyClassifier("threshold", model="forest").fit(short)
    damage(clf)
    clf.save(tmp_path / "model.emc")
    with pytest.raises(ValueError, match="is damaged"):
        EarlyClassifier.load(tmp_path / "model.emc")


@pytest.mark.parametrize(
    ("model", "column", "value"),
    [
        (RandomForestClassifier(2), "left_child", 0),
        (RandomForestClassifier(2), "right_child", 10**7),
        (RandomForestClassifier(2), "feature", 10**7),
        (GradientBoostingClassifier(n_estimators=2), "left_child", -5),
        (HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2), "left", 0),
        (HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2), "feature_idx", 10**7),
        (KNeighborsClassifier(algorithm="kd_tree"), "idx_end", 10**7),
    ],
)
def test_a_bad_index_inside_a_skops_model_is_damage(model, column, value, short, tmp_path, rewritten):
    def in_nodes(name, content):
        array = np.load(io.BytesIO(content)) if name.endswith(".npy") else np.zeros(0)
        if column not in (array.dtype.names or ()):
            return content
        array[column][0] = value
        np.save(changed := io.BytesIO(), array)
        return changed.getvalue()

    def in_estimators(name, content):
        return rewritten(io.BytesIO(content), io.BytesIO(), in_nodes).getvalue() if "skops" in name else content

    path = tmp_path / "model.emc"
    EarlyClassifier("fixed", model=model).fit(short).save(path)
    with pytest.raises(ValueError, match=r"is damaged .*(out of range|not there)"):
        EarlyClassifier.load(rewritten(path, path, in_estimators))
