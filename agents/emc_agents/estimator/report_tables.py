"""A report's scores as sentences and tables of strings."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from emc_gym import Cost, Result
from emc_gym.data.matching import listing
from emc_gym.envs import Problem
from emc_gym.intervals import Estimate
from emc_gym.label_scores import TOO_EARLY, Quartiles
from emc_gym.metrics import METRIC_TITLES

Part: TypeAlias = str | pd.DataFrame

_MISSING = "–"
_OVERALL = ("hamming_loss", "micro_f1", "macro_f1", "micro_auc", "macro_auc")
_OVERALL_OF_CLASSES = {"subset_accuracy": "Accuracy", "macro_f1": "Macro-F1", "macro_auc": "Macro-AUC"}


def parts(
    result: Result, always_no: Result, fixed_steps: dict[str, Result], problem: Problem, budget: float | None
) -> list[Part]:
    """The findings come first, and then what they rest on."""
    exclusive = problem.cost.loss == "class"
    kind = "Class" if exclusive else "Label"
    baseline = "Always the commonest" if exclusive else "Always no"
    lead = problem.model.lead
    found: list[Part] = [
        *_findings(result, problem),
        _label_table(result, always_no, kind, baseline, has_onsets=lead is not None),
    ]
    if lead is None:
        found += ["When the decisions came, as the median step and the middle half:", _decision_table(result, kind)]
    else:
        caption = (
            f"When the alarms came, in steps, as the median and the middle half. The lead is {lead:,} steps. "
            f"A late alarm is a miss; one over {TOO_EARLY * lead:,} steps ahead is caught, but too early."
        )
        found += [caption, _alarm_table(result)]
    overall = {"Early decisions" if lead is None else "Alarms": result, **fixed_steps, baseline: always_no}
    found += ["Over all labels. Earliness is the share of the readings read.", _overall_table(overall, exclusive)]
    return [*found, *prices(problem.cost, problem.data.label_names, budget)]


def prices(cost: Cost, label_names: tuple[str, ...], budget: float | None) -> list[Part]:
    """One sentence if all labels have the same prices, and otherwise a table."""
    miss, false_alarm = cost.error_prices(len(label_names))
    columns = {"Miss": miss, "False alarm": false_alarm}
    others = []
    if budget is not None:
        others.append(f"a budget of {budget:g} in place of the delay")
    elif callable(cost.delay):
        others.append("a curve of delay")
    else:
        columns["Delay"] = np.broadcast_to(cost.delay, miss.shape)
    if cost.shared_delay:
        others.append(f"shared delay {cost.shared_delay:.3g}")
    if cost.loss == "subset":
        others.append("subset loss")
    if not any(np.ptp(values) for values in columns.values()):
        alike = [f"{title.lower()} {values[0]:.3g}" for title, values in columns.items()]
        return [f"Prices: {', '.join(alike + others)}."]
    cells = {title: [f"{price:.3g}" for price in values] for title, values in columns.items()}
    return [", with ".join(["Prices", *others]) + ":", pd.DataFrame({"Label": list(label_names)} | cells)]


def _findings(result: Result, problem: Problem) -> list[str]:
    """What a reader must not take for success."""
    labels = result.labels.items()
    never = [name for name, scores in labels if scores.positives and not scores.caught]
    no_positives = [name for name, scores in labels if not scores.positives]
    no_negatives = [name for name, scores in labels if scores.positives and not scores.negatives]
    findings = []
    if problem.model.has_seen(problem.data):
        findings.append("The model was trained on some of these series, so it will do worse than this on new ones.")
    if never:
        findings.append(f"No positive of {listing(never)} was caught, which is no better than never saying yes.")
    if no_positives:
        findings.append(f"These series have no positive of {listing(no_positives)}, so recall is not measured.")
    if no_negatives:
        findings.append(f"These series have no negative of {listing(no_negatives)}, so false alarms are not measured.")
    return findings


def _label_table(result: Result, always_no: Result, kind: str, baseline: str, has_onsets: bool) -> pd.DataFrame:
    header = [kind, "Positives", "Caught in time" if has_onsets else "Recall", "Precision", "False alarms"]
    header += ["Their rate", "AUC", "Wrong", f"Wrong if {baseline.lower()}"]
    body = [
        [
            name,
            f"{scores.positives:,} of {scores.positives + scores.negatives:,}",
            _interval(scores.recall),
            _interval(scores.precision),
            f"{scores.false_alarms:,}",
            _interval(scores.false_alarm_rate),
            _interval(scores.auc),
            _number(scores.error, ".3f"),
            _number(always_no.labels[name].error, ".3f"),
        ]
        for name, scores in result.labels.items()
    ]
    if kind == "Label":  # These are the same for every label.
        body.append([f"({baseline})", "", "0.00", _MISSING, "0", "0.00", "0.50", "", ""])
    return pd.DataFrame(body, columns=header)


def _decision_table(result: Result, kind: str) -> pd.DataFrame:
    body = [[name, _spread(scores.steps), _number(scores.forced, ".0%")] for name, scores in result.labels.items()]
    if kind == "Class":  # They are decided together.
        body = [["All", *body[0][1:]]]
    return pd.DataFrame(body, columns=[kind, "Step", "Forced"])


def _alarm_table(result: Result) -> pd.DataFrame:
    body = [
        [
            name,
            _spread(scores.warning or Quartiles()),
            f"{scores.late:,}",
            f"{scores.too_early:,}",
            _spread(scores.steps),
            _number(scores.forced, ".0%"),
        ]
        for name, scores in result.labels.items()
    ]
    return pd.DataFrame(body, columns=["Label", "Warning time", "Late", "Too early", "Step", "Forced (no alarm)"])


def _overall_table(results: dict[str, Result], exclusive: bool) -> pd.DataFrame:
    titles = _OVERALL_OF_CLASSES if exclusive else {name: METRIC_TITLES[name] for name in _OVERALL}
    body = []
    for title, result in results.items():
        values = [result.earliness, *(result.metrics[name] for name in titles), result.cost]
        body.append([title, *(_number(value, ".3f") for value in values)])
    return pd.DataFrame(body, columns=["", "Earliness", *titles.values(), "Cost"])


def _number(value: float, form: str) -> str:
    return _MISSING if np.isnan(value) else format(value, form)


def _interval(estimate: Estimate) -> str:
    return _MISSING if np.isnan(estimate.value) else "{:.2f} [{:.2f}, {:.2f}]".format(*estimate)


def _spread(quartiles: Quartiles) -> str:
    lower, median, upper = quartiles
    return _MISSING if np.isnan(median) else f"{median:,.0f} ({lower:,.0f} to {upper:,.0f})"
