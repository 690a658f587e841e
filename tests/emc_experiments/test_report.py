import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emc_experiments.benchmark.results import save_results, saved_cell
from emc_experiments.cli import main
from emc_experiments.report import markdown, statistics, write_frontier
from emc_experiments.report.standings import standings
from emc_experiments.rows import Row, read_rows, to_frame

RELEASED = Path(__file__).parents[1] / "released" / "format1" / "results"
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
    rows = []
    for seed, error in enumerate(errors):
        scores = {"cost": error + 0.1, "earliness": earliness or budget, "hamming_loss": error}
        rows.append(Row(dataset, agent, "own", "", budget, None, seed, scores, 1.0, [], [], **fields))
    return rows


def verdicts(rows):
    ranked = standings(to_frame(rows))
    return dict(zip(ranked["agent"], ranked["against_the_best"], strict=True))


def test_the_interquartile_mean_ignores_outliers_and_has_the_bootstraps_interval():
    assert statistics.interquartile_mean(np.array([0, 1, 2, 3, 4, 5, 100, 1000])).value == 3.5
    rng = np.random.default_rng(1)
    values = rng.normal(size=40)
    middle_halves = np.sort(rng.choice(values, (20_000, 40)))[:, 10:30]
    expected = np.quantile(middle_halves.mean(axis=1), [0.025, 0.975])
    assert statistics.interquartile_mean(values)[1:] == pytest.approx(expected, abs=0.03)


def test_the_mean_has_students_interval_even_where_all_values_are_equal():
    values = np.random.default_rng(0).normal(size=5)
    assert statistics.mean(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert statistics.mean(np.full(3, 0.5)) == (0.5, 0.5, 0.5)


@pytest.mark.parametrize(
    ("differences", "expected"),
    [  # Wilson's formula gives 0.2307 to 0.8824 for 3 of 5, and 0.3755 to 0.9638 for 4 of 5.
        ([-1, -2, 0, 0, -1], (0.8, 0.3755, 0.9638)),
        ([-1, -2, 0, 3, -1], (0.7, 0.2307, 0.9638)),
    ],
)
def test_a_tie_counts_as_half_a_win(differences, expected):
    assert statistics.probability_of_improvement(np.array(differences)) == pytest.approx(expected, abs=1e-4)


def test_the_area_is_the_mean_height_of_the_frontier():
    area = statistics.frontier_area(np.array([0.6, 0.2, 0.4]), np.array([0.1, 0.5, 0.1]), 0.2, 0.8)
    assert area == pytest.approx((0.06 + 0.04) / 0.6)


def test_pairing_finds_a_small_steady_gap_and_calls_an_erratic_one_noise():
    splits = np.array([0.1, 0.3, 0.2, 0.4, 0.25])
    rows = rows_of("first", splits)
    rows += rows_of("steady", splits + np.linspace(0.002, 0.003, 5))[::-1]  # Seeds are paired by number, not place.
    rows += rows_of("erratic", splits + np.array([0.05, -0.02, 0.06, -0.04, 0.01]))
    rows += rows_of("oracle", splits / 9, is_bound=True)
    rows += rows_of("late", splits / 2, earliness=0.5)
    assert verdicts(rows) == {
        "first": "best",
        "steady": "worse",
        "erratic": "within noise",
        "oracle (bound)": "a bound",
        "late": "over budget",
    }
    assert verdicts(rows_of("a", [0.1]) + rows_of("b", [0.2])) == {"a": "best", "b": "too few seeds"}


def test_runs_without_a_budget_are_ranked_apart_and_by_their_whole_cost():
    ranked = standings(to_frame(rows_of("a", [0.1, 0.3]) + rows_of("a", [0.2, 0.4], budget=None, earliness=0.5)))
    assert ranked["budget"].tolist() == pytest.approx([np.nan, 0.2], nan_ok=True)
    assert ranked["iqm"].tolist() == pytest.approx([0.4, 0.2])


def test_one_seed_gives_plain_numbers_and_several_give_their_spread(tables_in):
    text = markdown(to_frame(rows_of("a", [0.3]) + rows_of("b", [0.2])))
    scores, ranking = tables_in(text)
    assert scores["Hamming loss"].tolist() == ["0.300", "0.200"]
    assert ranking.to_numpy().tolist() == [["b", "0.2", "0.2000", "best", "1.0"], ["a", "0.2", "0.3000", "–", "1.0"]]
    assert "With one seed" in text
    assert "IQM" not in text

    scores, ranking = tables_in(markdown(to_frame(rows_of("a", [0.1, 0.2, 0.3]))))
    assert scores["Hamming loss"].tolist() == ["0.200 ± 0.100"]
    assert ranking["Cost of errors (IQM)"].tolist() == ["0.2000 [0.1000, 0.3000]"]


def test_the_frontier_joins_an_agents_budgets_in_a_panel_for_each_problem(tmp_path, drawn):
    rows = rows_of("a", [0.1, 0.2], budget=0.6) + rows_of("a", [0.3, 0.5], budget=0.2)
    rows += rows_of("心", [0.25], dataset="e")
    write_frontier(to_frame(rows), tmp_path)
    first, second = drawn(tmp_path / "frontier.png")
    np.testing.assert_allclose(first.lines[0].get_xydata(), [[0.2, 0.4], [0.6, 0.15]])
    np.testing.assert_allclose(second.lines[0].get_xydata(), [[0.2, 0.25]])
    assert [first.get_title(), second.get_title()] == ["d", "e"]


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "results")


def test_results_of_release_0_2_open_with_every_row_and_value(released, tmp_path):
    stored = json.loads((released / "results.json").read_text())
    rows = read_rows(released / "results.json")
    assert len(rows) == 18
    assert [vars(row) for row in rows] == stored["rows"]
    in_cells = [row for path in (released / "cells").iterdir() for row in saved_cell(path.stem, released)]
    assert sorted(in_cells, key=repr) == sorted(rows, key=repr)

    save_results(rows, stored["settings"], tmp_path)
    assert json.loads((tmp_path / "results.json").read_text()) == stored
    assert (tmp_path / "results.csv").read_text() == (released / "results.csv").read_text()


def test_the_report_on_results_of_release_0_2_agrees_with_that_releases_own(released):
    (released / "summary.csv").unlink()
    assert main(["report", str(released)]) == 0
    ours = pd.read_csv(released / "summary.csv")
    theirs = pd.read_csv(RELEASED / "summary.csv")
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-12, atol=0)
    limits = theirs.filter(regex="_(low|high)$").columns  # SciPy's formulas may differ in the last digit.
    our_digits = pd.read_csv(released / "summary.csv", dtype=str).drop(columns=limits)
    their_digits = pd.read_csv(RELEASED / "summary.csv", dtype=str).drop(columns=limits)
    pd.testing.assert_frame_equal(our_digits, their_digits)


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    fields = {"dataset": "=a_b|c%", "halting": {HOSTILE: [0.5, 0.5], "心": [1, 0], "Agent": [0.2, 0.8]}}
    rows = []
    for agent in (HOSTILE, "plain"):
        for budget in (0.2, 0.6):
            rows += rows_of(agent, np.array([0.7, 0.8, 0.9]) - budget, budget, **fields)
    save_results(rows, {}, folder)
    assert main(["report", str(folder)]) == 0
    return folder


def test_the_page_gives_each_labels_median_halting_time(reported):
    medians = (reported / "report.html").read_text(encoding="utf-8").split("<details>")[1]
    assert re.findall("<td>(.*)</td>", medians)[-5:] == ["plain", "0.6", "0.50", "0.50", "1.00"]


def test_names_stay_text_in_every_table(reported):
    with (reported / "summary.csv").open(encoding="utf-8") as file:
        first = next(csv.DictReader(file))
    assert first["problem"] == "'=a_b|c%"
    assert float(first["iqm"]) == pytest.approx(0.6)
    assert float(first["area"]) == pytest.approx(0.4)
    assert r"\<script\>" in (reported / "summary.md").read_text(encoding="utf-8")
    assert r"\caption{=a\_b\textbar{}c\%: ranking}" in (reported / "summary.tex").read_text(encoding="utf-8")
    page = (reported / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(.{2})', page)) == {"da", "#p"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_browser_shows_the_hostile_label_as_text(reported, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--dump-dom"]
    flags.append(f"--user-data-dir={tmp_path}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, (reported / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>emc-gym benchmark</title>" in dom
    assert "<th>&lt;script&gt;document.title='run'&lt;/script&gt;</th>" in dom


def test_results_of_release_0_1_open_and_damaged_ones_are_named(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 1
    assert "holds no results.json" in capsys.readouterr().err
    (tmp_path / "results.json").write_text(json.dumps(RELEASE_0_1))
    assert main(["report", str(tmp_path)]) == 0
    assert re.search(r"### har, miss=4\n.*\| ppo \+ lstm \| 0.2500 ", capsys.readouterr().out, re.DOTALL)
    (tmp_path / "results.json").write_text(json.dumps(RELEASE_0_1)[:-9])
    assert main(["report", str(tmp_path)]) == 1
    assert "is damaged" in capsys.readouterr().err
