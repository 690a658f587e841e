"""Onsets from tables, against plain loops, and the same series from training, from new files and from a pipe."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emc_gym import Dataset, load
from emc_gym.data.tables.live import LiveSteps
from emc_gym.data.tables.parsing import layout_of
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.unlabelled import parser_for, read_series

CASES = Path(__file__).parent / "cases"
TELEMETRY = {"id": "machineID", "time": "datetime", "label_columns": "failure"}
STEPS = [{}, {"average": 3}, {"step": 4, "origin": "first"}, {"step": 4, "origin": "zero"}]


def recordings(*labels):
    """One for each string, with a row for each of its characters. A dot is a blank."""
    rows = [(f"s{i}", t, t, np.nan if c == "." else c) for i, text in enumerate(labels) for t, c in enumerate(text)]
    return pd.DataFrame(rows, columns=["id", "time", "x", "label"])


def summary(data):
    """Each series' length and onsets, with 0 for none."""
    onsets = np.nan_to_num(data.onsets).astype(int).tolist()
    return {name: (length, *own) for name, length, own in zip(data.ids.tolist(), data.lengths, onsets, strict=True)}


def random_recordings(rng, dated):
    """Interleaved rows at uneven times; and their events, in a column of runs or in a table."""
    rows = [(f"s{i}", time) for i in range(5) for time in np.sort(rng.choice(120, 50, replace=False))]
    table = pd.DataFrame(rows, columns=["id", "time"]).assign(x=np.arange(len(rows), dtype=float))
    events = None
    if dated:
        events = pd.DataFrame({"id": rng.choice(["s0", "s1", "s3"], 14), "time": rng.choice(230, 14) / 2, "label": 1})
    else:
        begins = rng.random(len(table)) < 0.06
        table["label"] = np.where(rng.random(len(table)) < 0.1, np.nan, begins | np.roll(begins, 1))
    return table.sort_values("time", kind="stable"), events


def by_loops(table, events, step=None, origin=None, average=1):
    series = {}
    for name, frame in table.groupby("id"):
        times = frame["time"].tolist()
        zero = times[0] if origin == "first" else 0
        steps = [(time - zero) // step if step else i // average for i, time in enumerate(times)]
        says = frame["label"].tolist() if events is None else [0] * len(times)
        happened = [each for each, value in zip(steps, says, strict=True) if value == 1]
        for time in [] if events is None else events["time"][events["id"] == name]:
            before = sum(each <= time for each in times) - 1
            if before == len(times) - 1:
                before += int((time - times[-1]) // 2)  # The median gap.
            happened.append(int((time - zero) // step) if step else before // average)
        happened = [each for each in happened if each >= steps[0]]
        firsts = [0]
        lasts = []
        for i in range(1, len(times)):
            if steps[i] > steps[i - 1] and says[i] == 0 and any(firsts[-1] <= each < steps[i] for each in happened):
                lasts.append(steps[i - 1])
                firsts.append(steps[i])
        for k, (first, last, stop) in enumerate(zip(firsts, [*lasts, steps[-1]], [*firsts[1:], np.inf], strict=True)):
            onset = min((each - first + 1 for each in happened if first <= each < stop), default=0)
            series[f"{name}#{k + 1}"] = last - first + 1, onset
    return series


def live_steps(table, parser, rng):
    live = LiveSteps(parser, 5, end=None, silence=None, report=lambda message: None, unlimited=True)
    (sheet,) = open_table(table, layout_of(parser.schema)).sheets
    cuts = [0, *np.sort(rng.choice(np.arange(1, len(table)), 12, replace=False)), len(table)]
    batches = [live.add(sheet[start:stop]) for start, stop in pairwise(cuts)]
    series = defaultdict(list)
    for steps in [*batches, live.end(table["id"].unique())]:
        for each, readings in zip(steps.series, steps.readings.tolist(), strict=True):
            series[each.name].append(readings)
    return series


def assert_read_alike(data, table, events, rng):
    new = read_series(table, parser_for(data.schema, data.feature_names, labels=events), None, ongoing=False)
    live = live_steps(table, parser_for(data.schema, data.feature_names, labels=events), rng)
    assert new.ids.tolist() == data.ids.tolist()
    assert set(live) == set(data.ids)
    for i, name in enumerate(data.ids):
        np.testing.assert_array_equal(new.series(i), data.series(i))
        np.testing.assert_allclose(live[name], data.series(i), rtol=1e-6)


@pytest.mark.parametrize("options", STEPS)
@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_recording_starts_afresh_after_each_event_in_training_in_files_and_live(options, dated, seed):
    rng = np.random.default_rng(seed)
    table, events = random_recordings(rng, dated)
    data = load(table.sample(frac=1, random_state=seed), labels=events, **options)
    assert summary(data) == by_loops(table, events, **options)
    assert data.groups.tolist() == [name[:2] for name in data.ids]
    assert_read_alike(data, table, events, rng)


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_are_no_readings_still_date_their_events(seed):
    rng = np.random.default_rng(seed)
    table, events = random_recordings(rng, dated=True)
    log = table.rename(columns={"x": "value"}).assign(variable="x", label=0)
    log = pd.concat([log, events.assign(variable="breakdown")]).sort_values("time", kind="stable")
    options = {"step": 4, "origin": "zero"}
    data = load(log, ignore="breakdown", **options)
    assert summary(data) == by_loops(table, events, **options)
    assert_read_alike(data, log, None, rng)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["00111", "000", "01"], {}, {"s0": (5, 3), "s1": (3, 0), "s2": (2, 2)}),
        (["00100", "0.1.1"], {}, {"s0": (5, 3), "s1": (5, 3)}),
        (["..1..", "..."], {"blank_is_no": True}, {"s0": (5, 3), "s1": (3, 0)}),
        (["0110001", "00"], {}, {"s0#1": (3, 2), "s0#2": (4, 4), "s1#1": (2, 0)}),
        (["111", "00", "..1"], {"onset": "last-row"}, {"s0": (3, 3), "s1": (2, 0), "s2": (3, 3)}),
        (["110", "11", "01"], {"onset": "change"}, {"s0": (3, 1), "s1": (2, 1), "s2": (2, 2)}),
        (["aab", "aaaa", "acc"], {}, {"s0": (3, 3, 0), "s1": (4, 0, 0), "s2": (3, 0, 2)}),
        (["022", "0000", "011"], {}, {"s0": (3, 0, 2), "s1": (4, 0, 0), "s2": (3, 2, 0)}),
        (["--b", "----"], {}, {"s0": (3, 3), "s1": (4, 0)}),
        (["..b.", ".c.", ".."], {"blank_is_no": True}, {"s0": (4, 3, 0), "s1": (3, 0, 2), "s2": (2, 0, 0)}),
    ],
)
def test_labels_among_the_readings_give_onsets(labels, options, expected):
    data = load(recordings(*labels), **options)
    assert summary(data) == expected
    np.testing.assert_array_equal(data.Y, data.onsets > 0)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["111", "000"], {}, [[1], [0]]),
        (["1..", "..."], {"blank_is_no": True}, [[1], [0]]),
        (["..1", "..."], {"blank_is_no": True}, [[1], [0]]),
        (["011", "000"], {"onset": "none"}, [[1], [0]]),
        (["aab", "bbb"], {}, [[1, 1], [0, 1]]),
    ],
)
def test_a_label_of_the_whole_series_has_no_onset(labels, options, expected):
    data = load(recordings(*labels), **options)
    assert data.onsets is None
    assert data.Y.tolist() == expected


def test_a_slip_among_constant_labels_is_not_taken_for_an_onset():
    with pytest.raises(ValueError, match="contradicts another row of id 's2'"):
        load(recordings("111", "111", "101", "000"))


def test_dated_events_become_onsets_and_ids_without_a_row_had_none():
    data = load(CASES / "telemetry.csv", labels=CASES / "failures.csv", **TELEMETRY)
    expected = {str(name): (21, 0, 0) for name in range(1, 9)} | {"1": (21, 4, 19), "2": (21, 12, 0), "4": (21, 0, 20)}
    assert (data.label_names, summary(data)) == (("comp1", "comp2"), expected)
    assert not np.isnan(data.Y).any()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("failures_one_each.csv", [("1#3", 0), ("3#3", 0), ("5#3", 0), ("7#3", 0)]),
        ("failures.csv", [("1#1", 0), ("1#3", 1), ("2#2", 0), ("4#3", 1)]),
    ],
)
def test_a_dated_event_labels_only_the_window_that_holds_it(name, expected):
    data = load(CASES / "telemetry.csv", labels=CASES / name, window=7, **TELEMETRY)
    assert [(data.ids[i], label) for i, label in np.argwhere(data.Y != 0)] == expected


def test_a_time_of_another_name_dates_the_events_where_the_task_needs_it():
    def read(name, **options):
        events = pd.read_csv(CASES / name).rename(columns={"datetime": "when"})
        return load(CASES / "telemetry.csv", labels=events, **TELEMETRY, **options)

    assert summary(read("failures.csv"))["1"] == (21, 4, 19)
    assert read("failures_one_each.csv", window=7).Y.sum() == 4
    assert summary(read("failures_one_each.csv", lead=3))["1"] == (21, 20)
    assert read("failures_one_each.csv").onsets is None


def test_a_table_of_states_or_of_bare_times_gives_the_same_onsets():
    table = recordings("0000111", "00000", "0001")
    readings = table.drop(columns="label")
    expected = summary(load(table))
    assert summary(load(readings, labels=table.drop(columns="x"))) == expected
    assert summary(load(readings, labels=pd.DataFrame({"id": ["s0", "s2"], "time": [4, 3]}))) == expected
    own_column = pd.DataFrame({"id": ["s0", "s1", "s2"], "failed_at": [4, None, 3]})
    assert summary(load(readings, labels=own_column, onset="failed_at")) == expected
    merged = load(readings.merge(own_column), onset="failed_at")
    assert (summary(merged), merged.feature_names) == (expected, ("x",))


def test_every_event_is_kept_or_counted():
    readings = recordings("0000", "0000", "0000").drop(columns="label")
    events = pd.DataFrame({"id": ["s0", "s1", "s2", "s2", "s9"], "time": [-1, 7, 1, 1.5, 2]})
    data = load(readings, labels=events)
    assert summary(data) == {"s0": (4, 0), "s1": (4, 8), "s2": (4, 2)}
    assert np.isnan(data.Y[0, 0])
    assert data.schema.left_out == (
        "1 rows of labels (no series has their id; 1 say yes)",
        "1 events (before their id's first reading)",
        "1 events (no clear step lies between them and an earlier one)",
    )
    windows = load(readings, labels=events, window=2)
    assert windows.ids[windows.Y[:, 0] == 1].tolist() == ["s2#1"]
    assert "1 events (in no window that has a reading)" in windows.schema.left_out


def test_of_a_recording_that_ends_in_its_event_only_the_last_window_has_it():
    data = load(recordings("00000", "0000").drop(columns="label"), onset="last-row", window=2)
    assert (data.label_names, data.Y[:, 0].tolist()) == (("event",), [0, 0, 1, 0, 1])


def test_a_repeated_row_keeps_its_label():
    table = recordings("0000", "0000")
    data = load(pd.concat([table, table.iloc[[3]].assign(label="1")]), window=2)
    assert data.Y[:, 0].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (
            {"id": ["s0", "s1"], "time": [1, None], "label": 1},
            {},
            "row 1, column 'time': a blank cell does not say when",
        ),
        ({"id": ["s0"], "time": ["2024-01-31"]}, {}, "events' times are dates, but the readings' are numbers"),
        ({"id": ["0"], "time": [1]}, {}, "has the ids '0', but the readings 's0', 's1'"),
        ({"id": ["s0"], "time": [1]}, {"horizon": 2}, "watched to its end. Leave out horizon="),
        ({"id": ["s0"], "time": [1]}, {"lead": 2, "window": 2}, "Leave out it or window="),
        ({"id": ["s0"], "time": [1]}, {"onset": "when"}, "no column 'when'.*given as onset="),
        ({"id": ["s0", "s1"], "label": [1, 0]}, {"lead": 2}, "lead= needs the times of the events"),
    ],
)
def test_events_that_cannot_be_placed_are_refused(events, options, message):
    with pytest.raises(ValueError, match=message):
        load(recordings("000", "000").drop(columns="label"), labels=pd.DataFrame(events), **options)


def test_one_recording_of_many_events_needs_no_id_and_is_split_in_time():
    table = recordings("0001" * 20).drop(columns="id")
    by_table = load(table.drop(columns="label"), labels=table.query("label == '1'")[["time"]])
    for data in (load(table), by_table):
        assert data.onsets[:, 0].tolist() == [4] * 20
        assert [part.X[:, 0, 0].tolist() for part in data.split(seed=3)[1:]] == [[64, 68], [72, 76]]
    with pytest.raises(ValueError, match="has no column 'id'"):
        load(recordings("0001", "0001").rename(columns={"id": "bed"}))


def test_any_data_is_split_in_time_on_request():
    table = recordings(*["11", "00"] * 10)
    table["time"] += (table["id"].str[1:].astype(int) * 7) % 20 * 10
    begins = [part.times[part.starts].tolist() for part in load(table, split="time").split()]
    assert np.concatenate(begins).tolist() == list(range(0, 200, 10))
    arrays = Dataset(np.arange(10.0).reshape(10, 1, 1), np.arange(10) % 2)
    assert [part.X.ravel().tolist() for part in arrays.split(in_time=True)[1:]] == [[8], [9]]
    with pytest.raises(ValueError, match="all begin at the same time"):
        load(recordings("11", "00"), split="time")


def test_beside_other_labels_a_column_of_two_words_is_one_label():
    labels = pd.DataFrame({"id": ["s0", "s1", "s2"], "late": [1, 0, 0], "run": ["regular", "deviant", "regular"]})
    data = load(recordings("0", "0", "0").drop(columns="label"), labels=labels, label_columns=["late", "run"])
    assert (data.label_names, data.Y.tolist()) == (("late", "run=deviant"), [[1, 0], [0, 1], [0, 0]])
