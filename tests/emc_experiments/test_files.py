"""From a user's files, through `train` and `predict`, to decisions."""

import csv
import io
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import hamming_loss

from emc_agents import EarlyClassifier
from emc_agents.estimator import inputs
from emc_experiments.cli import main
from emc_gym import load

CHEAP = ["--agent", "threshold", "--model", "forest", "--budget", "0.5"]
START = pd.Timestamp("2024-01-31 22:10")


def simulated(n, seed):
    """Readings at most six hours long, interleaved by time, and their labels."""
    rng = np.random.default_rng(seed)
    labels = pd.DataFrame(rng.integers(0, 2, (n, 2)), columns=["fever", "=shock"])
    labels.insert(0, "id", [f"{i:03}" for i in range(n)])
    rows = [
        (name, START + pd.Timedelta(minutes=i + 60 * t), *rng.normal([fever, shock]).round(2))
        for i, (name, fever, shock) in enumerate(labels.to_numpy())
        for t in range(6 if i % 3 else rng.integers(1, 6))
    ]
    return pd.DataFrame(rows, columns=["id", "time", "temp", "hr"]).sort_values("time", kind="stable"), labels


def as_events(readings):
    events = readings.melt(["id", "time"])
    events.loc[events["variable"] == "hr", "time"] += pd.Timedelta("20min")
    return events.sort_values("time", kind="stable")


def as_recordings(readings):
    labelled = readings.assign(**{"label:hot": readings["temp"] > 1.5}, id=readings["id"].str[-1])
    return labelled.assign(time=np.arange(len(readings)))


SHAPES = {
    "wide": (lambda readings: readings, []),
    "events": (as_events, ["--step", "1h"]),
    "windows": (as_recordings, ["--window", "4", "--average", "2"]),
}


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model and a file of new series for each shape."""
    found, (readings, labels) = {}, simulated(60, 0)
    for shape, (reshape, options) in SHAPES.items():
        folder = tmp_path_factory.mktemp(shape)
        files = found[shape] = SimpleNamespace(**{name: folder / f"{name}.csv" for name in ("old", "labels", "new")})
        files.model, files.table = folder / "model.emc", reshape(simulated(30, 1)[0])
        reshape(readings).to_csv(files.old, index=False)
        labels[::-1].to_csv(files.labels, index=False)
        files.table.to_csv(files.new, index=False)
        files.options = options if shape == "windows" else [*options, "--labels", files.labels]
        assert run("train", files.old, *files.options, *CHEAP, "--out", files.model) == 0
    return found


@pytest.fixture
def predict(capsys, monkeypatch):
    def predict(model, source, *options, status=0):
        capsys.readouterr()
        if isinstance(source, str):
            pipe = io.BytesIO(source.encode())
            monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read1=lambda _: pipe.read(400))))
            source = "-"
        assert run("predict", model, source, *options) == status
        printed = capsys.readouterr()
        return sorted(csv.reader(printed.out.splitlines()[1:])), printed.err

    return predict


def test_train_says_what_it_understood_and_scores_series_that_it_never_saw(trained, tmp_path, capsys):
    files = trained["wide"]
    assert run("train", files.old, *files.options, *CHEAP, "--out", tmp_path / "m") == 0
    report, (_, labels) = capsys.readouterr().out, simulated(60, 0)
    for fact in ("Series: 60", "Steps: 1 to 6", "'temp', 'hr'", "Missing: 0.0%", f"{labels['fever'].mean():.1%}"):
        assert fact in report
    fitted, held_out = load(files.old, labels=files.labels).divide([0.8])
    expected = EarlyClassifier("threshold", model="forest", budget=0.5).fit(fitted).decide(held_out)
    assert f"| {expected.earliness:.3f}     | {hamming_loss(held_out.Y, expected.labels):.3f} " in report
    steps = range(1, 7)
    gaps = [
        abs(np.minimum(held_out.lengths, step).sum() / held_out.lengths.sum() - expected.earliness) for step in steps
    ]
    assert f"| Fixed step {steps[np.argmin(gaps)]} " in report


@pytest.mark.parametrize("seed", range(4))
def test_train_fits_on_two_groups_however_unequal_they_are(trained, tmp_path, capsys, seed):
    labels = simulated(60, 0)[1].assign(site=["large"] * 48 + ["b", "c"] * 6)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    options = ["--labels", tmp_path / "labels.csv", "--group", "site", "--seed", seed, *CHEAP]
    assert run("train", trained["wide"].old, *options, "--out", tmp_path / "m") == 0
    counts = re.findall(r"(?:Fitting|Scores) on (\d+)", capsys.readouterr().out)
    assert counts in (["54", "6"], ["12", "48"])


@pytest.mark.parametrize(
    ("content", "options", "keywords", "flags"),
    [
        ("id,time,variable,value,label\n7,1,hr,1,1", {}, "step='1h', say", "--step 1h, say"),
        ("id,time,x,label\n7,1,1,2", {}, "see label_columns=.", "see --label-columns."),
        ("id,time,x,label\n7,1,1,1", {"origin": "zero"}, "give step= too", "give --step too"),
        ("id,time,x,label\n7,01/02/2024,1,1", {}, "Pass dates='day-first' or", "Pass --dates day-first or"),
        (
            "id,time,the item,step=,label\n7,1,hr,60,1\n7,2,temp,37,1",
            {},
            "variable='the item' and value='step='; if not, categorical='the item' or",
            "--variable 'the item' and --value step=; if not, --categorical 'the item' or",
        ),
        (
            "id,time,ignore=,label\n7,1,1,1\n7,2,step='1h',1",
            {},
            """'ignore=': "step='1h'" is not a number. Correct it; or, for a variable, see missing=, categorical=""",
            """'ignore=': "step='1h'" is not a number. Correct it; or, for a variable, see --missing, --categorical""",
        ),
    ],
)
def test_options_are_keywords_in_python_and_flags_in_the_command(tmp_path, capsys, content, options, keywords, flags):
    path = tmp_path / "window=3.csv"
    path.write_text(content)
    with pytest.raises(ValueError, match=re.escape(keywords)):
        load(path, **options)
    arguments = [f"--{name}={value}" for name, value in options.items()]
    assert run("train", path, *arguments, "--out", tmp_path / "m") == 1
    message = capsys.readouterr().err
    assert flags in message
    assert options or str(path) in message


def test_a_file_gives_the_classifiers_decisions_with_their_times(trained, predict, tmp_path):
    files = trained["wide"]
    series = dict(list(files.table.groupby("id")))
    made = EarlyClassifier.load(files.model).decide([rows[["temp", "hr"]].to_numpy() for rows in series.values()])
    expected = [
        [name, label, made.labels[i, j], f"{made.proba[i, j]:.4f}", step, rows["time"].iloc[step - 1], int(forced)]
        for i, (name, rows) in enumerate(series.items())
        for j, (label, step, forced) in enumerate(zip(["fever", "'=shock"], made.steps[i], made.forced[i], strict=True))
    ]
    messy = files.table.sample(frac=1).iloc[:, ::-1].rename(columns=str.upper).assign(fever="unsure")
    messy.to_csv(tmp_path / "new.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", index=False)
    assert predict(files.model, tmp_path / "new.csv", "--out", tmp_path / "out.csv") == ([], "")
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["series", "label", "decision", "probability", "step", "time", "forced"]
    assert rows == [list(map(str, row)) for row in expected]
    assert {row[-1] for row in rows} == {"0", "1"}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_pipe_decides_as_an_ongoing_file_does_and_never_changes_its_mind(trained, predict, shape):
    files = trained[shape]
    text = files.new.read_text()
    piped, ended = predict(files.model, text)[0], predict(files.model, files.new)[0]
    assert piped == predict(files.model, files.new, "--ongoing")[0]
    assert [row[:2] for row in piped] == [row[:2] for row in ended]
    assert {row[2] for row in piped} == {"", "0", "1"}
    assert all(row[2] for row in ended)
    early = predict(files.model, text[: text.index("\n", len(text) // 2)])[0]
    assert all(row in ended for row in piped + early if row[2])


def test_a_pipe_follows_hundreds_of_series_that_come_and_go(trained, predict, tmp_path):
    readings = simulated(700, 2)[0]
    all_at_once = readings.assign(id="a" + readings["id"]).iloc[np.argsort(readings.groupby("id").cumcount())]
    pd.concat([all_at_once, readings]).to_csv(tmp_path / "new.csv", index=False)
    piped = predict(trained["wide"].model, (tmp_path / "new.csv").read_text())[0]
    assert len(piped) == 2 * 1400
    assert piped == predict(trained["wide"].model, tmp_path / "new.csv", "--ongoing")[0]


def test_a_binned_decision_uses_nothing_from_its_time_on(trained, predict, tmp_path):
    files = trained["events"]
    decisions = [row for row in predict(files.model, files.new)[0] if row[1] == "fever"]
    changed = files.table.copy()
    changed.loc[changed["time"] >= changed["id"].map({row[0]: pd.Timestamp(row[5]) for row in decisions}), "value"] = 9
    changed.loc[-1] = "000", START - pd.Timedelta("30min"), "note", 1
    changed.to_csv(tmp_path / "new.csv", index=False)
    assert [row for row in predict(files.model, tmp_path / "new.csv")[0] if row[1] == "fever"] == decisions


def test_a_variable_that_a_log_never_mentions_is_named(trained, predict):
    files = trained["events"]
    rows, note = predict(files.model, files.new.read_text().replace("hr", "pulse") + "x,2025-01-01,pulse,high\n")
    assert note.count("ignoring 'pulse'") == note.count("no event measures 'hr'") == 1
    assert rows[-1] == ["x", "fever", "", "", "", "", ""]


def test_a_decision_is_written_before_the_next_row_is_sent(trained, predict):
    files = trained["wide"]
    due = min((row for row in predict(files.model, files.new)[0] if row[-1] == "0"), key=lambda row: row[5])
    code = "import sys, emc_experiments.cli as cli; sys.exit(cli.main())"
    command = [sys.executable, "-c", code, "predict", files.model, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        files.table[files.table["time"] <= due[5]].to_csv(process.stdin, index=False)
        process.stdin.flush()
        with ThreadPoolExecutor() as pool:
            try:
                assert pool.submit(lambda: due in csv.reader(process.stdout)).result(timeout=120)
            finally:
                process.kill()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("001,2024-01-31 20:00,1,1", "is out of order: id '001'"),
        ("001,2025-01-01,1,high", "column 'hr': 'high' is not a number"),
        ("001,2025-01-01,1", "the header has 4 cells"),
        ("001,soon,1,1", "column 'time': 'soon' is not a date"),
        (",2025-01-01,1,1", "a blank cell is not an id"),
        ("Total,2025-01-01,1,1", "is a row of totals"),
    ],
)
def test_a_pipe_reports_a_faulty_row_and_goes_on(trained, predict, row, message):
    files = trained["wide"]
    lines = files.new.read_text().splitlines()
    rows, error = predict(files.model, "\n".join([*lines[:40], row, *lines[40:]]), status=1)
    assert rows == predict(files.model, files.new, "--ongoing")[0]
    report, last = error.splitlines()
    assert "skipped stdin, row 41" in report
    assert message in report
    assert "Rows that were skipped: 1." in last


@pytest.mark.parametrize("piped", [False, True])
def test_a_missing_column_is_named_and_earlier_decisions_stay(trained, predict, tmp_path, piped):
    files, source, out = trained["wide"], tmp_path / "new.csv", tmp_path / "out.csv"
    files.table.drop(columns="hr").to_csv(source, index=False)
    out.write_text("earlier")
    (line,) = predict(files.model, source.read_text() if piped else source, "--out", out, status=1)[1].splitlines()
    assert "has no column 'hr'" in line
    assert out.read_text() == "earlier"


def test_a_pipe_without_its_header_says_how_to_get_it(trained, predict):
    files = trained["wide"]
    assert "tail -n +1 -f" in predict(files.model, files.new.read_text().partition("\n")[2], status=1)[1]


def test_a_failure_leaves_the_earlier_model_and_the_inputs(trained, tmp_path, monkeypatch, capsys):
    def disk_full(*arguments):
        raise OSError("No space left on device")

    files, model = trained["wide"], tmp_path / "model.emc"
    model.write_text("earlier")
    monkeypatch.setattr(os, "fsync", disk_full)
    for out, message in ((model, "No space left"), (files.labels, "is an input"), (tmp_path, "is a folder")):
        assert run("train", files.old, *files.options, *CHEAP, "--out", out) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_arrays_keep_their_axis_order_from_training(tmp_path, predict):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(30, 4, 3)), rng.integers(0, 2, (30, 1))
    np.save(tmp_path / "x.npy", X.swapaxes(1, 2))
    np.save(tmp_path / "y.npy", Y)
    options = ["--labels", tmp_path / "y.npy", "--axes", "NMT", *CHEAP]
    assert run("train", tmp_path / "x.npy", *options, "--out", tmp_path / "m") == 0
    rows = sorted(predict(tmp_path / "m", tmp_path / "x.npy")[0], key=lambda row: int(row[0]))
    assert [(int(row[0]), int(row[5])) for row in rows] == [(i, int(row[4]) - 1) for i, row in enumerate(rows)]
    assert [row[3] for row in rows] == [f"{p:.4f}" for p in EarlyClassifier.load(tmp_path / "m").predict_proba(X)[:, 0]]


def test_the_benchmark_reads_the_same_files(trained, tmp_path):
    files = trained["events"]
    options = ["--agents", "fixed", "--model", "lstm-untrained", "--out", tmp_path]
    assert run("benchmark", "--dataset", files.old, *files.options, *options) == 0
    settings = json.loads((tmp_path / "results.json").read_text())["settings"]
    assert settings["data_sha256"] == load(files.old, labels=files.labels, step="1h").fingerprint


@pytest.fixture(scope="module")
def on_frames():
    readings, labels = simulated(60, 0)
    return EarlyClassifier("threshold", model="forest", budget=0.5).fit(readings, labels[::-1].set_index("id"))


def test_dataframes_are_matched_by_id_and_name(on_frames):
    readings, labels = simulated(60, 0)
    frames = [rows[["temp", "hr"]] for _, rows in readings.groupby("id")]
    arrays = [frame.to_numpy() for frame in frames]
    expected = EarlyClassifier("threshold", model="forest", budget=0.5).fit(arrays, labels.iloc[:, 1:]).decide(arrays)
    messy = readings.sample(frac=1).iloc[:, ::-1].assign(extra=1)
    for X in (messy, load(messy, labels=labels), [frame.iloc[:, ::-1] for frame in frames]):
        np.testing.assert_array_equal(on_frames.predict_proba(X), expected.proba)
    with pytest.raises(ValueError, match="no column 'hr'"):
        on_frames.predict(readings.drop(columns="hr"))
    for Y in (labels.iloc[:, 1:], labels.iloc[:, 1:].to_numpy()):
        with pytest.raises(ValueError, match="never by position"):
            EarlyClassifier().fit(readings, Y)


def test_validation_frames_are_matched_too():
    readings, labels = simulated(20, 1)
    train = load(as_events(readings), labels=labels, step="1h")
    given = inputs.labelled(as_events(readings).query("variable == 'temp'"), labels.iloc[::-1, ::-1], like=train.schema)
    val = inputs.validation_series(given, train)
    assert (val.feature_names, val.Y.tolist()) == (("hr", "temp"), labels.iloc[:, 1:].to_numpy().tolist())
    assert np.isnan(val.readings).all(0).tolist() == [True, False]


def test_a_streams_reading_is_matched_by_name(on_frames):
    expected = on_frames.stream().update([2.0, np.nan]).proba
    for reading in ({"HR": None, "temp": 2, "id": "a"}, pd.Series({"hr": np.nan, "temp": 2}), pd.Series([2, np.nan])):
        np.testing.assert_array_equal(on_frames.stream().update(reading).proba, expected)
    both = on_frames.stream(2).update(pd.DataFrame({"hr": [0, np.nan], "temp": [0, 2]}))
    np.testing.assert_allclose(both.proba[1], expected, atol=1e-6)
    with pytest.raises(ValueError, match="needs 'hr'"):
        on_frames.stream().update({"temp": 2, "pulse": 1})
