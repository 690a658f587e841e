"""Each shape of data against plain loops, from a file and from a pipe."""

import io
import tarfile
import tracemalloc
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from emc_gym import load
from emc_gym.data.tables.header import Layout
from emc_gym.data.tables.live import LiveSteps
from emc_gym.data.tables.parsing import Parser, layout_of
from emc_gym.data.tables.pipes import Pipe
from emc_gym.data.tables.unlabelled import parser_for, read_series

SHAPES = [
    (False, {}),
    (False, {"average": 3}),
    (False, {"window": 4}),
    (False, {"window": 2, "average": 3}),
    (False, {"step": 7, "origin": "first"}),
    (True, {"step": 7, "origin": "first"}),
    (True, {"step": 7, "origin": "zero"}),
    (True, {"step": 3, "origin": "first", "window": 3}),
]


def random_table(rng, events):
    """Interleaved series, in order of time."""
    rows = []
    for name in range(6):
        for time in rng.choice(90, rng.integers(8, 30), replace=events):
            x, y = np.where(rng.random(2) < 0.2, np.nan, rng.integers(0, 99, 2))
            cells = {"variable": rng.choice(["x", "y"]), "value": x} if events else {"x": x, "y": y}
            rows.append({"id": f"s{name}", "time": time, **cells})
    return pd.DataFrame(rows).sort_values("time", kind="stable")


def by_loops(table, step=None, origin=None, average=1, window=None):
    """Each series' readings, and the rows in each."""
    series = {}
    for name, frame in table.groupby("id"):
        rows = sorted(frame.to_dict("records"), key=lambda row: row["time"])
        steps = defaultdict(list)
        for i, row in enumerate(rows):
            steps[(row["time"] - (origin == "first") * rows[0]["time"]) // step if step else i // average].append(row)
        count = max(steps) + 1
        for first in range(0, count, window or count):
            inside = [steps[k] for k in range(first, min(first + (window or count), count))]
            if not any(inside):
                continue
            readings = np.full((len(inside), 2), np.nan)
            for k, members in enumerate(inside):
                for m, variable in enumerate("xy"):
                    values = [row["value"] if row.get("variable") == variable else row.get(variable) for row in members]
                    if values := [value for value in values if value is not None and value == value]:
                        readings[k, m] = sum(values) / len(values)
            members = [row for members in inside for row in members]
            series[f"{name}#{first // window + 1}" if window else name] = readings, members
    return series


@pytest.mark.parametrize(("events", "options"), SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_files_match_plain_loops(events, options, seed, tmp_path):
    rng = np.random.default_rng(seed)
    table = random_table(rng, events)
    table["label:a"] = rng.choice([1, 0, np.nan], len(table), p=[0.1, 0.3, 0.6])
    if "window" not in options:
        table["label:a"] = table["id"] > "s2"
    table.sample(frac=1, random_state=seed).to_csv(tmp_path / "r.csv", index=False)

    data = load(tmp_path / "r.csv", **options)
    expected = by_loops(table, **options)
    assert data.ids.tolist() == list(expected)
    for i, (readings, members) in enumerate(expected.values()):
        np.testing.assert_allclose(data.series(i), readings, rtol=1e-6)
        np.testing.assert_equal(data.Y[i, 0], pd.Series([row["label:a"] for row in members]).max())
    if "window" in options:
        recordings = [{name.partition("#")[0] for name in part.ids} for part in data.split(seed)]
        assert sum(map(len, recordings)) == len(set.union(*recordings))


class Trickle(io.BytesIO):
    def read1(self, size):
        return super().read1(int(self.rng.geometric(0.004)))


def through_a_pipe(content, schema, horizon, rng):
    stream, series = Trickle(content), defaultdict(list)
    stream.rng = rng
    live = LiveSteps(Parser(schema), horizon, end=None, silence=None, report=pytest.fail)
    pipe = Pipe("pipe", stream, layout_of(schema))
    for steps in [*(live.add(pipe.sheet(rows)[0]) for rows in pipe), live.close()]:
        for each, readings in zip(steps.series, steps.readings.tolist(), strict=True):
            series[each.name].append(readings)
    return series


@pytest.mark.parametrize(("events", "options"), SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_a_pipe_gives_every_step_that_is_complete_and_no_other(events, options, seed):
    rng, horizon = np.random.default_rng(seed), options.get("window", 9)
    table = random_table(rng, events)
    schema = load(table.assign(label=1), **options).schema
    content = table.assign(note='a\r\n"b"').to_csv(index=False, lineterminator="\r\n").encode()
    given, expected = through_a_pipe(content, schema, horizon, rng), by_loops(table, **options)
    assert set(given) <= set(expected)
    for name, (readings, members) in expected.items():
        is_last = members[-1]["time"] == table["time"][table["id"] == members[-1]["id"]].max()
        unfinished = is_last and ("step" in options or len(members) % options.get("average", 1) > 0)
        count = horizon if len(readings) >= horizon else len(readings) - unfinished
        np.testing.assert_allclose(np.reshape(given[name], (-1, 2)), readings[:count], rtol=1e-6)


def arriving(*pieces):
    arrivals = iter(pieces)
    return Pipe("pipe", SimpleNamespace(read1=lambda size: next(arrivals)), Layout(["id", "time"]))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_pipe_gives_each_row_with_its_number_as_soon_as_its_line_ends(end):
    content = end.join(["id,time,note", "a,1,é", f'a,2,"two{end}lines"', "a,3,", ""]).encode()
    stream = io.BytesIO(content)
    pipe = Pipe("pipe", SimpleNamespace(read1=lambda size: stream.read(1)), Layout(["id", "time"]))
    sheets = ((pipe.sheet(rows)[0], stream.tell()) for rows in pipe if rows)
    given = [(sheet.row_numbers.item(), sheet.columns[2][0].as_py(), read) for sheet, read in sheets]
    # Only the next byte tells whether a CR is the whole of a line end.
    wait = 1 if end == "\n" else 2
    due = [min(content.index(last.encode()) + len(last.encode()) + wait, len(content)) for last in ("é", 's"', "a,3,")]
    assert given == list(zip([2, 3, 4], ["é", "two\nlines", None], due, strict=True))


def test_a_whole_row_does_not_wait_for_the_open_quote_after_it():
    assert next(iter(arriving(b'id,time,note\na,1,\na,2,"two\n'))) == [(2, "a,1,")]


@pytest.mark.parametrize(
    ("row", "problem"),
    [(b'a,2,"cut sho', "a quote is never closed"), (b"a,2", "the header has 3 cells"), (b"a,2,\xe9", "is not UTF-8")],
)
def test_a_row_that_cannot_be_split_spoils_no_other(row, problem):
    pipe = arriving(b"id,time,note\na,1,\n" + row + b'\nb,1,"fine"\n')
    sheet, (error,) = pipe.sheet(next(iter(pipe)))
    assert sheet.row_numbers.tolist() == [2, 4]
    assert str(error).startswith("pipe, row 3")
    assert problem in str(error)


@pytest.mark.parametrize("last_line", ["", "  \n"], ids=["tidy", "untidy"])
def test_a_file_of_many_megabytes_keeps_its_rows_and_their_numbers(tmp_path, last_line):
    note = '"' + "a line,\r\n" * 50 + '"'
    content = "id,time,x,label,note\r\n" + "".join(f"{i % 7},{i},{i},1,{note}\r\n" for i in range(21_000))
    path = tmp_path / "r.csv"
    path.write_bytes((content + last_line).encode())
    np.testing.assert_array_equal(load(path, ignore="note").X[:, :, 0], np.arange(21_000).reshape(-1, 7).T)
    path.write_bytes(f"{content}0,-1,high,1,\r\n{last_line}".encode())
    with pytest.raises(ValueError, match="row 21002, column 'x': 'high'"):
        load(path, ignore="note")


def log(times, **options):
    values = np.arange(len(times))
    return load(pd.DataFrame({"id": 1, "time": times, "variable": "x", "value": values, "label": 1}), **options)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (np.arange(200) / 10, 0.1),
        (np.arange(200, dtype=np.float32) / 10, 0.1),
        ([f"{1_700_000_000.7 + i / 10:.1f}" for i in range(200)], 0.1),
        (pd.date_range("2024-01-01 00:00:00.3", periods=200, freq="100ms"), "100ms"),
        (pd.date_range("2024-03-30", periods=200, freq="h", tz="Europe/Paris"), "1h"),
        (pd.to_timedelta(np.arange(200), "min"), "1min"),
    ],
)
def test_an_event_at_the_start_of_a_step_is_not_put_in_the_step_before(times, step):
    assert log(times, step=step).readings.ravel().tolist() == list(range(200))


@pytest.mark.parametrize(
    ("times", "step", "ends"),
    [
        ([0.05, 0.25], "0.1", ["0.1", "0.2", "0.3"]),
        (["00:10", "47:59"], "1d", ["24:00:00", "48:00:00"]),
        (["-0:30", "1:02:03.5"], None, ["-00:30:00", "01:02:03.500000"]),
        (["2024-01-31T23:10+01:00"], "1h", ["2024-01-31 23:10:00+00:00"]),
        ([1_700_000_000_000], None, ["1700000000000"]),
    ],
)
def test_a_steps_time_is_its_row_or_the_end_of_its_bin(times, step, ends):
    table = pd.DataFrame({"id": 1, "time": times, "x": 1, "label": 1})
    parser = parser_for(load(table, step=step).schema, ("x",))
    assert list(map(parser.times.format, read_series(table, parser, horizon=9, ongoing=False).times)) == ends


def test_a_column_of_times_with_a_fixed_offset(tmp_path):
    times = pd.to_datetime(["2024-01-31T23:10+01:00", "2024-02-01T01:20+01:00"])
    table = pd.DataFrame({"id": 1, "time": times, "x": [1, 2], "label": 1})
    table.to_parquet(tmp_path / "table.parquet")
    for source in (table, tmp_path / "table.parquet"):
        np.testing.assert_array_equal(load(source, step="1h").readings.ravel(), [1, np.nan, 2])


def test_steps_count_from_zero_only_where_series_begin_there():
    assert log(["00:40", "01:10"], step="1h").readings.ravel().tolist() == [0, 1]
    assert log(["08:40", "09:10"], step="1h").readings.ravel().tolist() == [0.5]
    assert log(["08:40", "09:10"], step="1h", origin="zero").lengths.tolist() == [10]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([0, 1], {"step": "1h"}, "times are numbers.*in their unit"),
        (["00:00"], {"step": 60}, "times are durations.*with a unit"),
        (["00:00"], {"step": "1M"}, "step= must be"),
        ([-1], {"step": 1, "origin": "zero"}, "before 0"),
        ([1], {"steps": 1}, "steps= does not apply to a table"),
    ],
)
def test_steps_that_do_not_fit_the_times_are_refused(times, options, message):
    with pytest.raises(ValueError, match=message):
        log(times, **options)


def test_too_many_steps_are_refused_before_they_are_made():
    years = ["2020-01-01", "2024-01-01"]
    tracemalloc.start()
    with pytest.raises(ValueError, match="126,230,401 steps of series '1'; the limits are"):
        log(years, step="1s")
    assert log(years, step="1s", horizon=5).lengths.tolist() == [5]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_npy_files_in_either_axis_order(tmp_path):
    X, Y = np.arange(24.0).reshape(2, 3, 4), np.eye(2)
    for name, array in (("x", X), ("aeon", X.swapaxes(1, 2)), ("y", Y)):
        np.save(tmp_path / name, array)
    for name, options in (("x.npy", {}), ("aeon.npy", {"axes": "NMT"})):
        data = load(tmp_path / name, labels=tmp_path / "y.npy", **options)
        assert (data.X.tolist(), data.Y.tolist()) == (X.tolist(), Y.tolist())
    with pytest.raises(ValueError, match="Give labels="):
        load(tmp_path / "x.npy")


@pytest.fixture
def raw(public_data):
    if not (public_data / "raw").exists():
        pytest.skip("the publishers' raw files are not here")
    return public_data / "raw"


def test_physionets_files_give_the_icu_arrays(raw, tmp_path):
    outcomes = pd.read_csv(raw / "physionet2012/Outcomes-a.txt").query("SOFA >= 0 and Length_of_stay >= 0")
    stays = outcomes["RecordID"][:200].astype(str).tolist()
    with tarfile.open(raw / "physionet2012/set-a.tar.gz") as archive:
        for member in archive:
            if member.name[-10:-4] in stays:
                (tmp_path / member.name[-10:]).write_bytes(archive.extractfile(member).read())
    options = {"id": "RecordID", "label_columns": "In-hospital_death", "step": "1h", "missing": -1}
    data, icu = load(tmp_path, labels=raw / "physionet2012/Outcomes-a.txt", **options), load("icu")
    assert data.ids.tolist() == stays
    assert "RecordID" not in data.feature_names
    X = data.X[:, :, [data.feature_names.index(name) for name in icu.feature_names]]
    short = data.lengths < 49  # `icu` puts the readings at exactly 48:00 into its last hour.
    np.testing.assert_array_equal(X[:, :47], icu.X[:200, :47])
    np.testing.assert_array_equal(X[short, 47], icu.X[:200][short, 47])
    np.testing.assert_array_equal(data.Y[:, 0], icu.Y[:200, 0])


def test_extrasensorys_recordings_are_cut_as_the_paper_says(raw):
    files = sorted(raw.glob("extrasensory/*.gz"))
    data = load(files, time="timestamp", average=10, window=10)
    assert (data.n_features, data.n_labels, len(set(data.groups))) == (225, 51, 2)
    rows = pd.read_csv(files[0])[300:400]
    np.testing.assert_allclose(data.series(3), rows.iloc[:, 1:226].groupby(np.arange(100) // 10).mean(), 1e-5, 1e-6)
    np.testing.assert_array_equal(data.Y[3], rows.filter(like="label:").max())
