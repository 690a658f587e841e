import csv
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

from emc_experiments.benchmark.results import Row, save_results
from emc_experiments.cli import main
from emc_experiments.report import statistics
from emc_experiments.report.standings import standings

HOSTILE = "<script>document.title='run'</script>"
RELEASE_0_1 = {
    "format": 1,
    "settings": {"dataset": "har", "cost": {"miss": 4.0, "false_alarm": 1.0, "delay": 0.3}, "grouped": True},
    "rows": [
        {"dataset": "har", "agent": "ppo", "model": "lstm", "tag": "", "budget": None, "lam": None, "seed": 0}
        | {"scores": {"cost": 0.25, "earliness": 0.2, "hamming_loss": 0.1, "macro_auc": None}, "cpu_seconds": 2.0}
        | {"notes": [], "curve": [[0, 0.5, 0.1], [100, 0.3, 0.2]]}
    ],
}


def rows_of(agent, errors, budget=0.2, earliness=None, dataset="d", **fields):
    return [
        Row(dataset, agent, "own", "", budget, None, seed, scores, 1.0, [], [], **fields)
        for seed, error in enumerate(errors)
        for scores in [{"cost": error + 0.1, "earliness": earliness or budget, "hamming_loss": error}]
    ]


def test_the_statistics_match_closed_forms_and_scipy():
    assert statistics.interquartile_mean(np.array([0, 1, 2, 3, 4, 5, 100, 1000])).value == 3.5
    values = np.random.default_rng(0).normal(size=40)
    theirs = stats.bootstrap((values,), lambda x, axis: stats.trim_mean(x, 0.25, axis=axis), method="percentile", rng=0)
    assert statistics.interquartile_mean(values)[1:] == pytest.approx(theirs.confidence_interval, abs=0.03)
    assert statistics.mean(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    wilson = stats.binomtest(4, 5).proportion_ci(method="wilson")
    assert statistics.probability_of_improvement(np.array([-1, -2, 0, 0, -1])) == pytest.approx((0.8, *wilson))
    assert statistics.frontier_area([0.6, 0.2, 0.4], [0.1, 0.5, 0.1], 0.2, 0.8) == pytest.approx((0.06 + 0.04) / 0.6)


def test_pairing_finds_a_small_steady_gap_and_calls_an_erratic_one_noise():
    splits = np.array([0.1, 0.3, 0.2, 0.4, 0.25])
    rows = rows_of("first", splits) + rows_of("steady", splits + np.linspace(0.002, 0.003, 5))
    rows += rows_of("erratic", splits + np.array([0.05, -0.02, 0.06, -0.04, 0.01]))
    rows += rows_of("oracle", splits / 9, is_bound=True) + rows_of("late", splits / 2, earliness=0.5)
    verdicts = {each.summary[0].agent: each.verdict for each in standings(rows)}
    expected = {
        "first": "best",
        "steady": "worse",
        "erratic": "within noise",
        "oracle": "a bound",
        "late": "over budget",
    }
    assert verdicts == expected
    assert standings(rows_of("a", [0.1]) + rows_of("b", [0.2]))[1].verdict == "too few seeds"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder, fields = (
        tmp_path_factory.mktemp("report"),
        {"dataset": "=a_b|c%", "halting": {HOSTILE: [0.5, 0.5], "心": [1, 0]}},
    )
    rows = [
        row
        for agent in (HOSTILE, "plain")
        for budget in (0.2, 0.6)
        for row in rows_of(agent, np.array([0.7, 0.8, 0.9]) - budget, budget, **fields)
    ]
    save_results(rows, {}, folder)
    assert main(["report", str(folder)]) == 0
    return folder


def test_names_stay_text_in_every_table(reported):
    with (reported / "summary.csv").open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert (first["problem"], float(first["iqm"]), float(first["area"])) == (
        "'=a_b|c%",
        *map(pytest.approx, (0.6, 0.4)),
    )
    assert r"\<script\>" in (reported / "summary.md").read_text(encoding="utf-8")
    assert r"\caption{=a\_b\textbar{}c\%}" in (reported / "summary.tex").read_text(encoding="utf-8")
    page = (reported / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(.{2})', page)) == {"da", "#p"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_browser_shows_the_hostile_label_as_text(reported, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--dump-dom"]
    flags += [
        f"--user-data-dir={tmp_path}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, (reported / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>emc-gym benchmark</title>" in dom
    assert "<th>&lt;script&gt;document.title='run'&lt;/script&gt;</th>" in dom


def test_results_of_release_0_1_open_and_damaged_ones_are_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 1
    assert "holds no results.json" in capsys.readouterr().err
    (tmp_path / "results.json").write_text(json.dumps(RELEASE_0_1))
    assert main(["report", str(tmp_path)]) == 0
    assert re.search(r"### har, miss=4\n.*\| ppo \+ lstm \| 1 +\| 0.2500 ", capsys.readouterr().out, re.DOTALL)
    (tmp_path / "results.json").write_text(json.dumps(RELEASE_0_1)[:-9])
    assert main(["report", str(tmp_path)]) == 1
    assert "is damaged" in capsys.readouterr().err
