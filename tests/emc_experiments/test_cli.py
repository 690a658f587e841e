import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from emc_agents import Threshold
from emc_experiments.cli import main


@pytest.fixture
def file(tmp_path, ragged):
    path = tmp_path / "=$my^$ [data].npz"
    np.savez(path, X=ragged.X, Y=ragged.Y, lengths=ragged.lengths)
    return path


def benchmark(out, *arguments):
    assert main(["benchmark", "--out", str(out), *map(str, arguments)]) == 0
    return json.loads((out / "results.json").read_text())["rows"]


def test_it_prints_and_writes_the_test_scores(file, ragged, score, tmp_path, capsys, drawn):
    rows = benchmark(tmp_path, "--dataset", file, "--agents", "fixed,threshold", "--seeds", 2)
    train, val, test = ragged.split(1)
    expected = score(Threshold(seed=1).fit(train, val), test)
    assert rows[-1]["scores"] == pytest.approx(
        {"cost": expected.cost, "earliness": expected.earliness, "error_cost": expected.metrics["hamming_loss"]}
        | expected.metrics
    )

    printed = capsys.readouterr()
    assert f"{(rows[-2]['scores']['cost'] + expected.cost) / 2:.3f} ± " in printed.out
    for title in (
        "Cost",
        "Earliness",
        "Instance-AUC",
        "Micro-AUC",
        "Macro-AUC",
        "Hamming loss",
        "Micro-F1",
        "Macro-F1",
    ):
        assert title in printed.out
    assert "100%" in printed.err
    assert (tmp_path / "report.md").read_text(encoding="utf-8") in printed.out
    (panel,) = drawn(tmp_path / "frontier.png")
    errors = [row["scores"]["hamming_loss"] for row in rows[-2:]]
    assert panel.lines[-1].get_ydata() == pytest.approx([np.mean(errors)])
    with (tmp_path / "results.csv").open(encoding="utf-8") as table:
        last = list(csv.DictReader(table))[-1]
    assert (last["dataset"], float(last["cost"])) == ("'=$my^$ [data]", expected.cost)


def test_neither_the_order_of_agents_nor_the_processes_change_a_result(file, tmp_path):
    agents = ["ppo", "rhc", "threshold"]
    forward = benchmark(tmp_path / "a", "--dataset", file, "--agents", ",".join(agents))
    backward = benchmark(tmp_path / "b", "--dataset", file, "--agents", ",".join(agents[::-1]))
    parallel = benchmark(tmp_path / "c", "--dataset", file, "--agents", ",".join(agents[1:]), "--jobs", 2)
    assert [row["scores"] for row in forward] == [row["scores"] for row in backward[::-1]]
    assert [row["scores"] for row in forward[1:]] == [row["scores"] for row in parallel]


def test_the_evidence_task_shows_the_optimum_and_budgets_show_what_was_reached(tmp_path, capsys):
    fixed, optimal = benchmark(tmp_path, "--model", "bayes", "--agents", "fixed,optimal")
    assert optimal["scores"]["cost"] == pytest.approx(0.2154, abs=0.003)
    assert (fixed["scores"]["gap_closed"], optimal["scores"]["gap_closed"]) == (pytest.approx(0, abs=0.05), 1)
    benchmark(tmp_path, "--model", "bayes", "--agents", "fixed", "--budget", "0.21")
    assert "| 0.21   | 0.200 " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agents", "fixed,best"], "Unknown agent 'best'"),
        (["--agents", "fixed,optimal"], "only for the evidence task"),
        (["--budget", "0.01"], "1/4.25"),
        (["--miss", "1,2"], "2 prices but there are 3 labels"),
        (["--delay", "nan"], "delay must be"),
        (["--model", "rnn"], "one of: lstm, bayes"),
        (["--dataset", "missing.npz"], "neither a file nor"),
    ],
)
def test_bad_options_fail_in_one_line_before_any_training(file, tmp_path, capsys, arguments, message):
    assert main(["benchmark", "--dataset", str(file), "--out", str(tmp_path / "out"), *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_a_suite_refuses_options_that_it_would_ignore(capsys):
    with pytest.raises(SystemExit):
        main(["benchmark", "--suite", "paper", "--budget", "0.3"])
    assert "sets its own --budget" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    code = "import sys, emc_experiments.cli as cli; cli._parser(); print({'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
