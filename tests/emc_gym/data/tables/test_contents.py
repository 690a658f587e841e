"""Categories, static variables, counts, sums, origins and ties, against pandas."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emc_gym import load
from emc_gym.data.features import with_absent_values
from emc_gym.data.tables.unlabelled import parser_for, read_series

CASES = Path(__file__).with_name("cases")
MACHINES = {"id": "machineID", "time": "datetime", "labels": CASES / "machines.csv", "label_columns": "failed"}
nan = np.nan


def frame(data):
    return pd.DataFrame(data.readings, columns=data.feature_names)


def as_new(rows, trained, **options):
    parser = parser_for(trained.schema, trained.feature_names, **options)
    return read_series(rows, parser, horizon=99, ongoing=False), parser.new_notes()


@pytest.mark.parametrize("time", ["time:timestamp", "event_nr"])
def test_a_process_log_is_read_as_it_is_with_its_categories(time):
    data = load(CASES / "process_log.csv", id="Case ID", time=time)
    table = pd.read_csv(CASES / "process_log.csv", sep=";", dtype={"Urgent": str})
    expected = pd.get_dummies(table[["Activity", "Site", "Urgent", "Amount"]], prefix_sep="=")
    assert set(data.feature_names) - {"event_nr"} == set(expected)
    np.testing.assert_array_equal(frame(data)[expected.columns], expected.astype(float))
    assert data.schema.left_out == (("time:timestamp (a time)",) if time == "event_nr" else ())


def test_a_word_for_missing_leaves_yes_and_no_as_numbers():
    data = load(CASES / "process_log.csv", id="Case ID", time="event_nr", missing="missing")
    urgent = pd.read_csv(CASES / "process_log.csv", sep=";", dtype=str)["Urgent"]
    np.testing.assert_array_equal(frame(data)["Urgent"], urgent.map({"True": 1, "False": 0}))


def test_free_text_and_ids_are_left_out_and_named_unless_they_are_asked_for():
    assert load(CASES / "note_with_number.csv").schema.left_out == ("note (text)",)
    rows = pd.DataFrame({"id": np.arange(24) // 4, "time": range(24), "x": 1.0, "unit": [1, 2] * 12, "label": 1})
    rows["name"] = "Mx " + rows["id"].map(dict(enumerate("abcdef")))
    rows["serial"] = "s" + rows["time"].astype(str)
    rows["seen"] = ["the patient slept through most of the night", "the patient was up and about all day"] * 12
    assert set(load(rows).schema.left_out) == {"name (an id)", "serial (text)", "seen (text)"}
    features = load(rows, categorical=["unit", "name"]).feature_names
    assert features == ("x", "unit=1", "unit=2", *(f"name=Mx {letter}" for letter in "abcdef"))


def test_an_unseen_category_is_none_of_the_known_ones_and_a_blank_is_not_measured():
    rows = pd.DataFrame({"id": 1, "time": range(6), "pain": ["None", "mild", "Mild "] * 2, "label": 1})
    trained = load(rows)
    series, notes = as_new(rows.assign(pain=["MILD", "none", "severe", None, "NA", "mild"]), trained)
    assert trained.feature_names == ("pain=Mild", "pain=None")
    np.testing.assert_array_equal(series.readings, [[1, 0], [0, 1], [0, 0], [nan, nan], [nan, nan], [1, 0]])
    assert notes == ["'pain' has values that training never saw, such as 'severe'."]
    apart = with_absent_values(load(rows.assign(pain=["mild", None] * 3)), trained.schema)
    np.testing.assert_array_equal(apart.with_variables(trained.feature_names).readings[:2], [[1, 0], [nan, nan]])


def test_events_are_averaged_summed_or_counted():
    events = [
        *[(0, "hr", "60"), (0, "hr", "80"), (0, "urine", "100"), (0, "urine", "50"), (0, "fall", None)],
        *[(0, "rhythm", "sinus"), (0, "rhythm", "AF"), (0, "rhythm", "sinus"), (0, "fall", None), (0, "fall", None)],
        *[(2, "rhythm", "af"), (2, "nurse", "called the family"), (2, "hr", "90")],
    ]
    log = pd.DataFrame(events, columns=["time", "variable", "value"]).assign(id=1, label=1)
    data = load(log, step=1, sum="urine")
    assert data.feature_names == ("fall", "hr", "rhythm=AF", "rhythm=sinus", "urine")
    np.testing.assert_array_equal(data.readings, [[3, 70, 1, 2, 150], [0, nan, 0, 0, 0], [0, 90, 1, 0, 0]])
    assert data.schema.left_out == ("nurse (text)",)
    series, notes = as_new(pd.DataFrame({"id": [1], "time": 0, "variable": "rhythm", "value": "paced"}), data)
    np.testing.assert_array_equal(series.readings, [[0, nan, 0, 0, 0]])
    assert "'paced'" in notes[0]


def test_a_column_is_summed_in_its_bin():
    rows = pd.DataFrame({"id": 1, "time": [0, 0, 1, 2, 4], "rain": [2, 2, 3, nan, 1], "temp": [3, 3, 6, 7, 8]})
    data = load(rows.assign(label=1), step=2, sum="rain")
    np.testing.assert_array_equal(data.readings, [[7, 4], [nan, 7], [1, 8]])


def test_a_log_without_values_is_counted():
    data = load(CASES / "errors.csv", variable="errorID", step="1d", **MACHINES)
    log = pd.read_csv(CASES / "errors.csv", parse_dates=["datetime"])
    for index, (_, own) in enumerate(log.groupby("machineID")):
        counts = pd.crosstab(own["datetime"], own["errorID"]).resample("1D").sum()
        np.testing.assert_array_equal(data.series(index), counts.reindex(columns=data.feature_names, fill_value=0))


def test_the_labels_other_columns_are_listed_and_used_only_when_named():
    data = load(CASES / "telemetry.csv", **MACHINES)
    assert data.feature_names == ("volt", "vibration")
    assert data.schema.left_out == ("model (in the labels' table)", "age (in the labels' table)")

    machines = pd.read_csv(CASES / "machines.csv")
    joined = pd.read_csv(CASES / "telemetry.csv").merge(machines.drop(columns="failed"))
    named = load(CASES / "telemetry.csv", static_columns=["age", "model"], **MACHINES)
    apart = load(CASES / "telemetry.csv", static=machines[::-1], **MACHINES)
    expected = pd.get_dummies(joined[["volt", "vibration", "age", "model"]], prefix_sep="=").astype(np.float32)
    for data in (named, apart, as_new(joined, named)[0], as_new(CASES / "telemetry.csv", named, static=machines)[0]):
        pd.testing.assert_frame_equal(frame(data), expected)


def test_a_static_column_does_not_displace_a_variable_of_the_same_name():
    data = load(CASES / "telemetry.csv", static=pd.read_csv(CASES / "machines.csv").assign(volt=220), **MACHINES)
    np.testing.assert_allclose(frame(data)["volt"], pd.read_csv(CASES / "telemetry.csv")["volt"], 1e-6)
    assert "static volt (also in the readings)" in data.schema.left_out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda machines: None, "has no column 'age'.*with static="),
        (lambda machines: machines[1:], "has no row for series '1'"),
        (lambda machines: pd.concat([machines, machines.assign(age=0)]), "differs from another row of id '1'"),
    ],
)
def test_static_variables_that_are_missing_or_in_doubt_are_named(change, message):
    trained = load(CASES / "telemetry.csv", static_columns="age", **MACHINES)
    with pytest.raises(ValueError, match=message):
        as_new(CASES / "telemetry.csv", trained, static=change(pd.read_csv(CASES / "machines.csv")))


def test_bins_begin_at_each_ids_own_time():
    stays = pd.DataFrame({"id": ["a", "b"], "admitted": ["2024-01-01 08:30", "2024-01-02 00:00"], "died": [0, 1]})
    times = ["2024-01-01 08:00", "2024-01-01 09:20", "2024-01-01 09:30", "2024-01-02 02:10"]
    rows = pd.DataFrame({"id": list("aaab"), "time": times, "hr": [1, 2, 3, 4]})
    data = load(rows, labels=stays, step="1h", origin="admitted")
    assert (data.label_names, data.schema.left_out) == (("died",), ("1 rows (before their id's admitted)",))
    for series in (data, as_new(rows, data, static=stays)[0], as_new(rows.merge(stays), data)[0]):
        np.testing.assert_array_equal(series.readings.ravel(), [2, 3, nan, nan, 4])


def test_tied_times_keep_the_files_order_and_a_repeat_is_left_out():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": rng.integers(3, size=300), "time": rng.integers(4, size=300), "x": range(300)})
    data = load(pd.concat([rows, rows[7:8]]).assign(label=1))
    assert data.readings.ravel().tolist() == sorted(rows["x"], key=lambda x: (rows["id"][x], rows["time"][x]))
    assert data.schema.left_out == ("1 rows (repeats, such as the DataFrame, row 300)",)
