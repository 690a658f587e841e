"""What other operating points would give on a report's series, and how far its probabilities can be trusted."""

import copy
from typing import NamedTuple

import numpy as np

from emc_agents.estimator.report import Report
from emc_gym import Decisions
from emc_gym.evaluation import ranking_of
from emc_gym.intervals import Estimate, share
from emc_gym.label_scores import TOO_EARLY, peaks_before
from emc_gym.metrics import mean_of_known

_DIALS = np.linspace(-1, 1, 21)
_FIXED_STEPS = 30
_LEVELS = 200
_CALIBRATION_EDGES = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray


def error_cost(report: Report, decisions: Decisions) -> float:
    return mean_of_known(report.cost.error(decisions.labels, report.problem.data.Y))


def along_the_dial(report: Report) -> Curve | None:
    """The cost of errors against earliness, from the policy's latest to its earliest. None if it has no dial."""
    agent = copy.copy(report.agent)
    if not agent.policy_.has_dial:
        return None
    agent.policy_ = copy.deepcopy(agent.policy_)
    play = agent.player(report.problem)
    points = [(report.result.earliness, error_cost(report, report.result.decisions))]
    for dial in _DIALS:
        agent.turn(float(dial))
        decisions = play()
        points.append((decisions.earliness, error_cost(report, decisions)))
    return Curve(*np.array(sorted(points)).T)


def along_fixed_steps(report: Report) -> Curve:
    """The same, if every label is decided at one step."""
    paths = report.problem.paths
    lengths = paths.outputs.lengths
    points = []
    for step in np.unique(np.linspace(1, lengths.max(), _FIXED_STEPS).round().astype(int)):
        steps = np.minimum(lengths, step)
        labels = report.cost.decide(paths.at(np.arange(len(steps)), steps))
        points.append((steps.sum() / lengths.sum(), mean_of_known(report.cost.error(labels, report.problem.data.Y))))
    return Curve(*np.array(points).T)


def recall_curves(report: Report) -> list[Curve]:
    """For each label, the share caught against the false-alarm rate, as the level for a yes falls.

    If every series has the event, the share of alarms that are too early stands in for that rate.
    """
    problem = report.problem
    ranking = ranking_of(report.result.decisions, problem)
    onsets = problem.data.onsets
    too_early = None
    if onsets is not None and report.lead is not None:
        too_early = peaks_before(problem.paths, onsets - TOO_EARLY * report.lead - 1)
    curves = []
    for label, truth in enumerate(problem.data.Y.T):
        wanted = ranking[truth == 1, label]
        unwanted = ranking[truth == 0, label]
        if not len(unwanted) and too_early is not None:
            unwanted = too_early[truth == 1, label]
        if not len(wanted) or not len(unwanted):
            curves.append(Curve(np.zeros(0), np.zeros(0)))
            continue
        shares = np.linspace(0, 1, _LEVELS)
        levels = np.unique([np.quantile(each, shares, method="lower") for each in (wanted, unwanted)])
        levels = np.append(levels[np.isfinite(levels)], np.inf)[::-1]
        curves.append(Curve(_share_reaching(unwanted, levels), _share_reaching(wanted, levels)))
    return curves


def calibration(report: Report) -> list[list[tuple[float, Estimate]]]:
    """For each label, the mean probability in each of some bins, and how often the label was true there.

    The probabilities are the locked ones. With onsets they are every step's, of an event within the lead.
    """
    data = report.problem.data
    proba = report.result.decisions.proba
    truth = data.Y
    units = None if data.groups is None else data.units
    if data.onsets is not None and report.lead is not None:
        index, steps = data.places()
        proba = report.problem.paths.proba
        truth = data.with_lead(report.lead).comes_soon(index, steps)
        units = data.units[index]
    found = []
    for own_proba, own_truth in zip(proba.T, truth.T, strict=True):
        bins = np.where(np.isnan(own_truth), -1, np.digitize(own_proba, _CALIBRATION_EDGES))
        members = [bins == each for each in np.unique(bins[bins >= 0])]
        found.append(
            [
                (float(own_proba[each].mean()), share(own_truth[each] == 1, None if units is None else units[each]))
                for each in members
            ]
        )
    return found


def _share_reaching(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return 1 - np.sort(values).searchsorted(levels) / len(values)
