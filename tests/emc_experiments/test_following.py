"""`predict` on live rows, and what no command may destroy."""

import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from emc_agents import EarlyClassifier
from emc_agents.estimator import checkpoints
from emc_experiments.cli import main
from emc_experiments.suites import monitor
from emc_gym import load

CHEAP = ["--agent", "fixed", "--model", "lstm-untrained"]
HEADER = "series,label,decision,probability,step,time,forced\n"


def events(n, seed):
    """Stays that begin one after another. Some events come twice, which only their count can tell."""
    rng = np.random.default_rng(seed)
    labels = pd.DataFrame({"id": range(n), "fever": rng.integers(0, 2, n)})
    rows = [
        (name, name + hour, *event)
        for name, fever in labels.to_numpy()
        for hour in range(rng.integers(2, 7))
        for event in [("temp", round(rng.normal(37 + fever), 1)), *[("cough", None)] * rng.poisson(1 + fever)]
    ]
    log = pd.DataFrame(rows, columns=["id", "time", "variable", "value"])
    return log.sort_values("time", kind="stable"), labels


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    log, labels = events(80, 0)
    path = tmp_path_factory.mktemp("model") / "model.emc"
    EarlyClassifier("threshold", model=LogisticRegression(), budget=0.5).fit(load(log, labels=labels, step=1)).save(
        path
    )
    return path


@pytest.fixture
def live(tmp_path, monkeypatch):
    """The lines of live.csv, in the working folder."""
    monkeypatch.chdir(tmp_path)
    events(300, 1)[0].to_csv("live.csv", index=False)
    return Path("live.csv").read_text().splitlines(keepends=True)


@pytest.fixture
def piped(monkeypatch):
    def piped(lines, *arguments):
        Path("piped.csv").write_text("".join(lines))
        with open("piped.csv") as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            return run(*arguments)

    return piped


def decisions(path):
    return pd.read_csv(path)


def assert_same_decisions(path, other):
    pd.testing.assert_frame_equal(decisions(path), decisions(other), atol=2e-4)


def rows_saved(state):
    return checkpoints.read(state)[0]["bookmark"]["rows"] if state.exists() else 0


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_process_that_is_killed_again_and_again_loses_no_decision_and_writes_none_twice(model, live):
    header, *rows = live
    options = ["--silence", "3", "--state"]
    assert run("predict", model, "live.csv", *options, "whole", "--out", "whole.csv") == 0
    assert decisions("whole.csv")["series"].nunique() == len(decisions("whole.csv")) > 290

    os.mkfifo("pipe")
    state, out, rng = Path("state").absolute(), Path("out.csv").absolute(), np.random.default_rng(0)
    arguments = list(map(str, ["predict", model, Path("pipe").absolute(), *options, state, "--out", out]))
    processes = multiprocessing.get_context("forkserver")  # It imports the libraries once for all of them.
    processes.set_forkserver_preload(["emc_experiments.commands.predict", "emc_gym.saving.trusted"])
    moments = ["after a decision", "at once", "after a checkpoint", "after a decision", "soon", "after a checkpoint"]
    for sent, moment in zip(range(300, 3000, 450), moments, strict=True):
        saved = rows_saved(state)
        size = out.stat().st_size if out.exists() else len(HEADER)
        process = processes.Process(target=main, args=(arguments,))
        process.start()
        with open("pipe", "w") as pipe:
            try:
                pipe.writelines([header, *rows[rng.choice([0, rng.integers(saved + 1)]) : sent]])
                pipe.flush()
                if moment == "after a checkpoint":
                    wait_until(lambda sent=sent: rows_saved(state) == sent)
                if moment.startswith("after"):
                    pipe.writelines(rows[sent : sent + 300])
                    pipe.flush()
                    wait_until(lambda size=size: out.exists() and out.stat().st_size > size)
                time.sleep(rng.random() / 5 if moment == "soon" else 0)
            finally:
                process.kill()
                process.join()
    assert 0 < rows_saved(state) < len(rows)
    assert run("predict", model, "live.csv", *options, state, "--out", out) == 0
    assert_same_decisions(out, "whole.csv")


@pytest.mark.parametrize("replayed", [0, 1, 2, 500, 999, 1000])
def test_the_input_may_be_replayed_from_any_row_up_to_the_checkpoint(model, live, piped, replayed):
    header, *rows = live
    # The checkpoint falls between two events that are the same.
    rows[999:1001] = ["x,1,cough,\n"] * 2 if replayed else ["x,1,cough,\n", "x,1,temp,38\n"]
    rows.insert(1001, "x,9,cough,\n")
    arguments = ["predict", model, "-", "--state"]
    assert piped([header, *rows[:1500]], *arguments, "whole", "--out", "whole.csv") == 0
    assert piped([header, *rows[:1000]], *arguments, "state", "--out", "out.csv") == 0
    saved = {name: Path(name).read_bytes() for name in ("state", "out.csv")}
    assert piped([header, *rows[1000 - replayed : 1300]], *arguments, "state", "--out", "out.csv") == 0

    # As if that run had died before its next checkpoint, halfway through writing a decision.
    Path("state").write_bytes(saved["state"])
    os.truncate("out.csv", Path("out.csv").stat().st_size - 5)
    assert Path("out.csv").stat().st_size > len(saved["out.csv"])
    assert piped([header, *rows[1000 - replayed : 1500]], *arguments, "state", "--out", "out.csv") == 0
    assert_same_decisions("out.csv", "whole.csv")


def test_rows_of_units_are_left_out_of_a_pipe_too(model, live, piped, capsys):
    assert piped(live, "predict", model, "-", "--out", "plain.csv") == 0
    assert piped([live[0], ",h,,°C\n", *live[1:]], "predict", model, "-", "--out", "out.csv") == 0
    assert capsys.readouterr().err == "emc-gym: note: left out 1 rows (units).\n"
    assert_same_decisions("out.csv", "plain.csv")


def test_a_state_from_another_model_is_refused_and_kept(model, live, capsys):
    assert run("predict", model, "live.csv", "--state", "state") == 0
    saved = Path("state").read_bytes()
    log, labels = events(80, 2)
    other = EarlyClassifier("threshold", model=LogisticRegression(), budget=0.5).fit(load(log, labels=labels, step=1))
    other.save("other.emc")
    assert run("predict", "other.emc", "live.csv", "--state", "state") == 1
    assert "is the state of another model" in capsys.readouterr().err
    assert Path("state").read_bytes() == saved


@pytest.mark.parametrize(("n_lines", "last", "status"), [(0, "", 1), (1, "", 0), (1, "7,soon,temp,1", 1), (40, "7", 1)])
def test_a_pipe_keeps_the_earlier_decisions(model, live, piped, n_lines, last, status):
    earlier = HEADER + "a,fever,1,0.9000,1,1,0\n" * 1001
    Path("out.csv").write_text(earlier)
    assert piped([*live[:n_lines], last], "predict", model, "-", "--out", "out.csv") == status
    written = Path("out.csv").read_text()
    assert (written.startswith(earlier), written.count(HEADER), written != earlier) == (True, 1, n_lines > 1)


def test_a_pipe_does_not_write_to_a_file_of_something_else(model, live, piped, capsys):
    assert piped(live, "predict", model, "-", "--out", "live.csv") == 1  # As with cat live.csv | emc-gym.
    assert "holds something other than decisions" in capsys.readouterr().err
    assert Path("live.csv").read_text() == "".join(live)


@pytest.mark.parametrize(
    "command",
    [
        "predict MODEL new --out new/ward/results.csv",
        "predict MODEL new --out link.csv",
        "predict MODEL - --out piped.csv",
        "predict MODEL - --state piped.csv",
        "predict MODEL - --state MODEL",
        "predict MODEL live.csv --static labels.csv --out labels.csv",
        "train new --labels labels.csv --step 1 --out new/ward/results.csv",
        "train live.csv --static labels.csv --step 1 --out labels.csv",
        "benchmark --dataset new --labels labels.csv --step 1 --agents fixed --out new/ward",
    ],
)
def test_no_output_replaces_an_input(model, live, piped, capsys, command):
    Path("new/ward").mkdir(parents=True)
    for name in ("new/ward/results.csv", "piped.csv"):
        Path(name).write_text("".join(live))
    os.link("new/ward/results.csv", "link.csv")
    events(300, 1)[1].to_csv("labels.csv", index=False)
    before = {path: path.read_bytes() for path in [model, *Path().rglob("*.csv")]}
    assert piped(live, *command.replace("MODEL", str(model)).split()) == 1
    assert "is an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in before} == before


def test_a_model_in_the_folder_of_its_readings_may_be_replaced(live):
    events(300, 1)[1].to_csv("labels.csv", index=False)
    for seed in range(2):
        assert run("train", ".", "--labels", "labels.csv", "--step", 1, *CHEAP, "--seed", seed, "--out", "model") == 0
    assert EarlyClassifier.load("model").random_state == 1


@pytest.mark.parametrize("source", ["live.csv", "-"])
def test_an_open_descriptor_is_appended_to(model, live, piped, source):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        assert piped(live, "predict", model, source, "--out", f"/dev/fd/{log.fileno()}") == 0
    assert Path("log").read_text().startswith(f"earlier\n{HEADER}")


def test_train_saves_its_model_when_nobody_reads_the_report(live):
    events(300, 1)[1].to_csv("labels.csv", index=False)
    reader, writer = os.pipe()
    os.close(reader)
    code = "import sys, emc_experiments.cli as cli; sys.exit(cli.main())"
    arguments = ["train", "live.csv", "--labels", "labels.csv", "--step", "1", *CHEAP, "--out", "model.emc"]
    ended = subprocess.run([sys.executable, "-c", code, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert EarlyClassifier.load("model.emc").feature_names_ == ("cough", "temp")


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_closed_standard_stream_is_one_line(model, monkeypatch, stream):
    lines = []
    monkeypatch.setattr(sys, stream, None)
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=lines.append))
    assert run("predict", model, "-") == 1
    assert ("is closed" in lines[0], lines[1:]) == (True, ["\n"])


@pytest.mark.parametrize("source", ["piped.csv", "-"])
def test_fahrenheit_is_named_once(model, live, piped, capsys, source):
    assert piped(live, "predict", model, source) == 0
    assert capsys.readouterr().err == ""
    log = pd.read_csv("live.csv")
    assert piped(log.assign(value=log["value"] * 1.8 + 32).to_csv(index=False), "predict", model, source) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("emc-gym: note: 'temp' is far from its training range")


def test_static_variables_and_categories_go_from_train_to_predict(tmp_path, capsys):
    rng = np.random.default_rng(0)
    machines = pd.DataFrame({"id": range(60), "make": ["old", "new", "newer"] * 20, "age": rng.integers(9, size=60)})
    machines.assign(failed=machines["make"] == "old").to_csv(tmp_path / "labels.csv", index=False)
    machines.to_csv(tmp_path / "machines.csv", index=False)
    rows = pd.DataFrame({"id": np.arange(120) // 2, "time": range(120), "volt": rng.normal(size=120)})
    rows.to_csv(tmp_path / "r.csv", index=False)
    options = ["--labels", tmp_path / "labels.csv", "--label-columns", "failed", "--static-columns", "make"]
    assert run("train", tmp_path / "r.csv", *options, *CHEAP[:3], "forest", "--out", tmp_path / "m") == 0
    report = capsys.readouterr().out
    for fact in (
        "Static variables: 'make'",
        "of 'make': 'new', 'newer', 'old'",
        "Left out: age (in the labels' table)",
    ):
        assert fact in report
    static = ["--static", tmp_path / "machines.csv"]
    assert run("predict", tmp_path / "m", tmp_path / "r.csv", *static, "--out", tmp_path / "out.csv") == 0
    assert decisions(tmp_path / "out.csv")["decision"].tolist() == [1, 0, 0] * 20


def test_the_monitor_suite_measures_each_shape(tmp_path, tables_in):
    size = monitor.Workload(open_series=20, lone_rows=5, ids=400)
    speeds, memory = tables_in(monitor.run(range(1), 1, tmp_path, size, {"LSTM": "lstm-untrained"}))
    assert speeds["20 open series"].tolist() == ["LSTM, a row for each step", "LSTM, events"]
    assert all(int(rate.replace(",", "")) > 0 for rate in speeds["Rows a second"])
    assert memory["Ids seen"].tolist() == ["100", "200", "300", "400"]
