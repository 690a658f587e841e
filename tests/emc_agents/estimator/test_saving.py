import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from torch import nn

from emc_agents import EarlyClassifier, SB3Agent
from emc_gym import Cost, load
from emc_gym.chains import ClassifierChain


def assert_survives(clf, data, path):
    clf.save(path)
    loaded = EarlyClassifier.load(path)
    for name in ("steps", "proba"):
        np.testing.assert_array_equal(getattr(loaded.decide(data), name), getattr(clf.decide(data), name))
    return loaded


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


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
    ],
    ids=lambda model: str(model)[:12],
)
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


def test_a_newer_format_and_foreign_types_are_refused(short, tmp_path):
    path, clf = tmp_path / "model.emc", EarlyClassifier("fixed", model=GaussianNB()).fit(short)
    for change, message in (
        (lambda name, old: json.dumps(json.loads(old) | {"format": 99}) if "json" in name else old, "Upgrade"),
        (lambda name, old: old.replace(b'"cost"', b'"os.system"'), "unknown type 'os.system'"),
        (lambda name, old: skops.io.dumps(FunctionTransformer(print)) if "skops" in name else old, "Untrusted"),
    ):
        clf.save(path)
        rewrite(path, change)
        with pytest.raises(ValueError, match=message):
            EarlyClassifier.load(path)


@pytest.mark.parametrize("name", ["auto", "ppo"])
def test_a_fresh_process_loads_it_and_the_default_needs_no_torch(name, default, ragged, tmp_path):
    clf = default if name == "auto" else EarlyClassifier(SB3Agent(steps=1)).fit(ragged)
    clf.save(tmp_path / "model.emc")
    code = "import sys, emc_agents; clf = emc_agents.EarlyClassifier.load('model.emc')"
    code += "; print(clf.decide([[[1, 2, 3, 4]] * 7]).steps, 'torch' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == f"{clf.decide([[[1, 2, 3, 4]] * 7]).steps} {name != 'auto'}"
