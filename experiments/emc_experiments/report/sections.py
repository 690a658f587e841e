"""What the report says about each problem, in no particular file format."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from emc_experiments.report.standings import TOO_FEW_SEEDS, estimate_in, standings
from emc_experiments.rows import SCORE_TITLES, over_seeds, split_by
from emc_experiments.tables import MISSING, number

_ONE_SEED = "With one seed, a difference cannot be told from noise. Run with --seeds 5 for intervals and tests."
_SEVERAL_SEEDS = (
    "Scores are means ± standard deviations over seeds.",
    "IQM is the interquartile mean over seeds, with a 95% bootstrap interval.",
    "'Within noise' means that a paired t-test over seeds cannot tell an agent from the best at 5%. "
    "Splits of one data set overlap, so the real noise is larger still.",
)
# Each is said only if a table has that column.
_COLUMN_NOTES = {
    "Gap closed": "Gap closed is 0% for the best fixed step and 100% for the optimal policy.",
    "Regret": "Regret is the cost above the optimal policy's.",
    "Budget": "Under a budget, agents are ranked by the cost of errors alone: the Hamming loss at the default prices.",
    "P(better)": "P(better) is the share of seeds where an agent beats the best one, with a Wilson interval.",
    "Area": "Area is the mean error over the budgets that all agents with several share.",
    "CPU s": "CPU s is the time to fit the agent + the time to fit its shared model.",
}


@dataclass(frozen=True)
class Section:
    """One problem: a data set, a cost and a kind of split.

    Attributes:
        rows: Its results, as `to_frame` gives them.
        standings: The unrounded numbers for each method and budget, the best first.
        scores: A table of text with every score, in the plan's order.
        ranking: A table of text with a line for each of `standings`.
        notes: What the metrics left out.
    """

    title: str
    rows: pd.DataFrame
    standings: pd.DataFrame
    scores: pd.DataFrame
    ranking: pd.DataFrame
    notes: list[str]


def sections(rows: pd.DataFrame) -> list[Section]:
    found = []
    for problem in split_by(rows, "problem"):
        ranked = standings(problem)
        section = Section(
            title=problem["problem"].iloc[0],
            rows=problem,
            standings=ranked,
            scores=_scores_table(problem),
            ranking=_ranking_table(ranked),
            notes=_notes(problem),
        )
        found.append(section)
    return found


def legend(report: Sequence[Section]) -> list[str]:
    """The sentences that explain these sections' tables."""
    columns = {column for section in report for column in (*section.scores, *section.ranking)}
    sentences = [note for column, note in _COLUMN_NOTES.items() if column in columns]
    if "Seeds" in columns:
        return [*_SEVERAL_SEEDS, *sentences]
    return [*sentences, _ONE_SEED]


def score_text(seeds: pd.DataFrame, score: str) -> str:
    """The mean of a score over `seeds`, with its standard deviation if there are several."""
    values = seeds[score].dropna()
    form = ".1%" if score == "gap_closed" else ".3f"
    if len(values) < 2:
        return number(values.mean(), form)
    return f"{values.mean():{form}} ± {values.std():{form}}"


def measure_title(budgets: pd.Series) -> str:
    """What methods with these budgets are ranked by."""
    if budgets.isna().all():
        return "Cost"
    if budgets.notna().all():
        return "Cost of errors"
    return "Cost, or cost of errors"


def _scores_table(rows: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for seeds in over_seeds(rows):
        first = seeds.iloc[0]
        line = {"Agent": first["policy"], "Model": first["model"]}
        for score, title in SCORE_TITLES.items():
            if score == "earliness":  # The earliness asked for goes beside the one reached.
                line["Budget"] = number(first["budget"], "g")
            line[title] = score_text(seeds, score)
        lines.append(line)
    return _without_empty_columns(pd.DataFrame(lines))


def _ranking_table(ranked: pd.DataFrame) -> pd.DataFrame:
    measure = measure_title(ranked["budget"])
    lines = [
        {
            "Agent": line["agent"],
            "Budget": number(line["budget"], "g"),
            "Seeds": str(line["seeds"]),
            measure: estimate_in(line, "iqm").text(digits=4),
            "Against the best": line["against_the_best"],
            "P(better)": estimate_in(line, "p_better").text(digits=2),
            "Regret": number(line["regret"], ".4f"),
            "Area": estimate_in(line, "area").text(digits=3),
            "CPU s": f"{line['cpu_seconds']:.1f} + {line['model_cpu_seconds']:.1f}".removesuffix(" + 0.0"),
            "Env steps": number(line["env_steps"], ",.0f"),
        }
        for _, line in ranked.iterrows()
    ]
    table = pd.DataFrame(lines)
    if ranked["seeds"].max() > 1:
        table = table.rename(columns={measure: f"{measure} (IQM)"})
    else:  # The legend says once what these would say on every line.
        table = table.drop(columns=["Seeds", "P(better)"])
        table["Against the best"] = table["Against the best"].replace(TOO_FEW_SEEDS, MISSING)
    return _without_empty_columns(table)


def _without_empty_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table != MISSING).any()]


def _notes(rows: pd.DataFrame) -> list[str]:
    """They depend on the test split alone, so each seed's are said once."""
    notes = rows[["seed", "notes"]].explode("notes").dropna().drop_duplicates()
    if rows["seed"].nunique() == 1:
        return notes["notes"].tolist()
    return [f"Seed {seed}: {note}" for seed, note in notes.itertuples(index=False)]
