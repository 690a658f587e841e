"""The live monitor, against `decide` on the whole table."""

import gc
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from emc_agents import EarlyClassifier, Policy
from emc_gym import load
from emc_gym.data.tables import tracks

START = pd.Timestamp("2024-01-31")


def ward(n, seed, steps=6):
    """Stays that begin an hour apart, in order of time; and a table with a row for each."""
    rng = np.random.default_rng(seed)
    stays = pd.DataFrame({"id": [f"p{i}" for i in range(n)], "age": rng.integers(20, 90, n)})
    stays[["fever", "shock"]] = rng.integers(0, 2, (n, 2))
    rows = stays.loc[stays.index.repeat(rng.integers(2, steps + 1, n))]
    hours = rows.index + rows.groupby("id").cumcount() + rng.random(len(rows)).round(1) / 2
    readings = rows[["id"]].assign(
        time=START + pd.to_timedelta(hours, "h"),
        temp=(37 + rows["fever"] + rng.normal(0, 1, len(rows))).round(2),
        hr=(80 + 10 * rows["shock"] + rng.normal(0, 10, len(rows))).round(),
        rhythm=np.where(rng.random(len(rows)) < 0.2 + 0.4 * rows["shock"], "AF", "sinus"),
    )
    return readings.sort_values("time", kind="stable", ignore_index=True), stays


def as_events(rows):
    return rows.melt(["id", "time"]).sort_values("time", kind="stable", ignore_index=True)


def as_recordings(rows):
    return rows.assign(id=rows["id"].str[-1])


SHAPES = {
    "rows": (pd.DataFrame.copy, {}),
    "bins": (pd.DataFrame.copy, {"step": "90min", "sum": "hr"}),
    "events": (as_events, {"step": "50min"}),
    "windows": (as_recordings, {"window": 3, "average": 2}),
    "binned windows": (as_recordings, {"window": 4, "step": "2h"}),
}


def fit(shape="rows", agent="threshold", model=None, budget=0.6):
    reshape, options = SHAPES[shape]
    rows, stays = ward(80, 0)
    if "window" in options:
        stays = stays[:10].assign(id=stays["id"].str[-1])
    data = load(reshape(rows), labels=stays, static_columns="age", **options)
    return EarlyClassifier(agent, model=model or "lstm-untrained", budget=budget).fit(data)


@pytest.fixture(scope="module")
def clf():
    return fit(model=LogisticRegression())


@pytest.fixture(scope="module")
def patient():
    """It decides only at the horizon, or when a series ends."""
    return fit(agent="fixed", budget=1.0)


def with_age(rows):
    return rows.assign(age=20 + rows["id"].str[-1].astype(int))


def in_batches(monitor, rows, rng):
    cuts = [0, *np.sort(rng.integers(len(rows), size=12)), len(rows)]
    return [monitor.update(rows[start:stop]) for start, stop in pairwise(cuts)]


def joined(parts):
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


def assert_as_on_the_whole_table(clf, rows, decisions):
    expected = clf.decide(rows)
    assert len(decisions) == expected.labels.size
    names = pd.MultiIndex.from_product([expected.ids, clf.label_names_])
    found = decisions.set_index(["series", "label"]).loc[names]
    for column, values in {"decision": expected.labels, "step": expected.steps, "forced": expected.forced}.items():
        np.testing.assert_array_equal(found[column], values.ravel())
    np.testing.assert_allclose(found["probability"], expected.proba.ravel(), atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_in_any_batches_and_across_a_restart_decide_as_the_whole_table(shape, tmp_path):
    clf, rng = fit(shape), np.random.default_rng(0)
    rows = with_age(SHAPES[shape][0](ward(150, 1)[0]))
    first = clf.monitor()
    before = in_batches(first, rows[:250], rng)
    first.bookmark["offset"] = 250
    first.save(tmp_path / "state")
    clf.save(tmp_path / "model")
    second = EarlyClassifier.load(tmp_path / "model").monitor(resume=tmp_path / "state")
    decisions = joined([*before, *in_batches(second, rows[second.bookmark["offset"] :], rng), second.end()])
    assert_as_on_the_whole_table(clf, rows, decisions)
    assert decisions["step"].nunique() > 1

    at_once = clf.monitor()
    pd.testing.assert_frame_equal(joined([at_once.update(rows), at_once.end()]), decisions, atol=1e-5)


def test_bins_begin_at_each_ids_own_time_and_take_their_rows_in_any_order(caplog):
    def admitted(n, seed):
        rows, stays = ward(n, seed)
        return rows, stays.assign(admitted=START + pd.to_timedelta(stays.index * 60 + 10, "min"))

    rows, stays = admitted(80, 0)
    clf = EarlyClassifier("threshold", model="lstm-untrained", budget=0.7)
    clf.fit(load(rows, labels=stays, label_columns="fever", step="2h", origin="admitted"))
    rows, stays = admitted(40, 1)
    rows = rows.merge(stays[["id", "admitted"]]).sample(frac=1, random_state=0)
    arriving = rows.iloc[np.argsort((rows["time"] - rows["admitted"]) // pd.Timedelta("2h"), kind="stable")]
    monitor = clf.monitor(static=stays)
    parts = in_batches(monitor, arriving.drop(columns="admitted"), np.random.default_rng(0))
    assert_as_on_the_whole_table(clf, rows, joined([*parts, monitor.end()]))
    (note,) = caplog.messages
    assert note.startswith("leaving out rows before their id's admitted")


class Counting(Policy):
    """Halts when its probabilities so far add up to enough, which it must remember."""

    def halts(self, seen, state):
        total = seen.proba + (0 if state is None else state[0]) * (seen.step > 1).reshape(-1, 1)
        return total > 2 * (1 - self.dial), (total,)


def test_a_policys_own_memory_survives_growth_and_a_restart(tmp_path):
    clf, rows = fit(agent=Counting()), with_age(ward(200, 1)[0])
    rows = rows.iloc[np.argsort(rows.groupby("id").cumcount(), kind="stable")]
    first = clf.monitor()
    before = [first.update(rows[:40]), first.update(rows[40:300])]
    first.save(tmp_path / "state")
    second = clf.monitor(tmp_path / "state")
    assert_as_on_the_whole_table(clf, rows, joined([*before, second.update(rows[300:]), second.end()]))


def test_a_state_is_refused_by_any_other_model_and_if_damaged(clf, tmp_path):
    clf.monitor().save(tmp_path / "state")
    for other in (fit(model=LogisticRegression(C=0.01)), fit(model=LogisticRegression(), budget=0.3), fit("bins")):
        with pytest.raises(ValueError, match="is the state of another model"):
            other.monitor(resume=tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:-40])
    with pytest.raises(ValueError, match="is not the state of a monitor, or is damaged"):
        clf.monitor(resume=tmp_path / "state")


def test_bad_late_and_repeated_rows_are_reported_and_change_nothing(clf, caplog):
    rows = with_age(ward(30, 1)[0])
    again = rows[rows["id"] == "p3"]
    faulty = [
        again[-1:],
        again[:1].assign(temp=30),
        again[:2].assign(hr="high"),
        again[:1].assign(id=None),
        again[:1].assign(time=pd.NaT),
    ]
    monitor = clf.monitor()
    mixed = pd.concat([rows[:1].assign(time=pd.NaT), rows[:60], *faulty, rows[60:]])
    assert_as_on_the_whole_table(clf, rows, joined([monitor.update(mixed), monitor.end()]))
    assert monitor.skipped == len(caplog.messages) == 7
    for problem in ("row 61 repeats an earlier row", "row 62 is out of order", "row 64, column 'hr': 'high'"):
        assert f"skipped the DataFrame, {problem}" in caplog.text


def row(name, hour, **more):
    time = START + pd.Timedelta(hours=hour)
    return {"id": name, "time": time, "temp": 37.0, "hr": 80.0, "rhythm": "AF", "age": 50} | more


def ends(decisions):
    fever = decisions[decisions["label"] == "fever"]
    return list(zip(fever["series"], fever["step"], (fever["time"] - START) / pd.Timedelta("1h"), strict=True))


def test_a_row_ends_its_series_and_the_id_can_then_begin_another(patient):
    monitor = patient.monitor(end="left")
    mark = {"temp": None, "hr": None, "rhythm": None, "left": "home"}
    rows = [
        row("a", 0, left=0),
        row("b", 0),
        row("a", 1, left=1),
        row("a", 1, left=1),
        row("a", 5),
        row("b", 6, **mark),
    ]
    assert ends(monitor.update(pd.DataFrame(rows))) == [("a", 2, 1), ("b", 1, 0)]
    assert (monitor.ids, monitor.skipped) == (["a"], 1)
    assert ends(monitor.end("a")) == [("a", 1, 5)]


def test_an_event_ends_its_series():
    notes = []
    monitor = fit("events", agent="fixed", budget=1.0).monitor(end="discharge", report=notes.append)
    events = [
        row("a", 0, variable="hr", value=1),
        row("a", 1, variable="hr", value=1),
        row("a", 4, variable="Discharge"),
    ]
    assert (monitor.update(pd.DataFrame(events))["step"].tolist(), notes) == ([2, 2], [])


def test_silence_ends_a_series_but_one_wrong_time_ends_no_other(patient):
    monitor = patient.monitor(silence="2h")
    arrivals = [("a", 0), ("b", 0), ("b", 1), ("c", 9999), ("b", 2), ("b", 3), ("d", 3), ("d", 50), ("a", 51)]
    made = [ends(monitor.update(row(*arrival))) for arrival in arrivals]
    assert made == [[], [], [], [], [], [("a", 1, 0)], [], [("d", 1, 3)], [("c", 1, 9999), ("b", 4, 3)]]
    assert monitor.ids == ["d", "a"]
    with pytest.raises(ValueError, match=r"the silence is 2\. They need one with a unit"):
        patient.monitor(silence=2).update(row("a", 0))


def test_an_id_that_comes_again_much_later_is_named(patient, caplog):
    monitor = patient.monitor()
    assert len(monitor.update(pd.DataFrame([row("a", hour) for hour in range(9)]))) == 2
    assert not caplog.messages
    assert monitor.update(pd.DataFrame([row("a", 500), row("a", 900)])).empty
    (message,) = caplog.messages
    assert "continues id 'a' after an unusually long gap" in message

    caplog.clear()
    numbered = pd.DataFrame([row("a", 0, time=time) for time in (0, 50_000, 100_000, 9_000_000)])
    patient.monitor().update(numbered)
    assert [message.split()[4] for message in caplog.messages] == ["continues"]
    assert "row 3" in caplog.text


def test_an_id_without_static_values_is_named_and_still_decided(patient, caplog):
    monitor = patient.monitor(static=pd.DataFrame({"id": ["a"], "age": [70]}))
    rows = pd.DataFrame([row("a", 0), row("b", 0)]).drop(columns="age")
    assert_as_on_the_whole_table(patient, rows.assign(age=[70, None]), joined([monitor.update(rows), monitor.end()]))
    assert "has no row for id 'b'" in caplog.text


@pytest.mark.parametrize("options", [{}, {"silence": "5h"}])
def test_memory_is_flat_over_ever_new_ids(monkeypatch, options):
    monkeypatch.setattr(tracks, "MOST_DECIDED", 500)
    monitor = fit(agent="fixed", budget=1.0 if options else 0.25).monitor(report=lambda message: None, **options)
    blocks, n_decisions = [], 0
    for hour in range(40):
        rows = pd.DataFrame(row([f"{hour}-{i}" for i in range(200)], hour))
        n_decisions += len(monitor.update(rows))
        if hour in (19, 39):
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert n_decisions + 2 * len(monitor.ids) == 2 * 8000
    assert blocks[1] - blocks[0] < 2000  # 4,000 more ids have come.


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda rows: rows, []),
        (lambda rows: rows.assign(temp=rows["temp"] * 1.8 + 32), ["'temp' is far from its training range"]),
        (lambda rows: rows.assign(temp=rows["temp"].mask(rows["id"] == "p3", 99)), []),
        (lambda rows: rows.assign(rhythm=None), ["'rhythm' has gone missing"]),
        (lambda rows: rows.assign(hr=rows["hr"].where(rows.index < 300)), ["'hr' has gone missing"]),
    ],
)
def test_a_variable_that_has_changed_in_many_series_is_named_once(patient, caplog, change, expected):
    monitor, rows = patient.monitor(), change(with_age(ward(200, 1)[0]))
    for start in range(0, len(rows), 50):
        monitor.update(rows[start : start + 50])
    assert [message[: len(start)] for message, start in zip(caplog.messages, expected, strict=True)] == expected
