"""The default model of `EarlyClassifier`: convolutions, trees and networks, cross-fitted and blended."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from threadpoolctl import threadpool_limits

from emc_gym.data import Dataset, Series
from emc_gym.data.checks import some_known_label
from emc_gym.jobs import each
from emc_gym.models.fingerprints import NOT_FOUND
from emc_gym.models.paths import Paths, series_for
from emc_gym.models.summary import peaks
from emc_gym.models.summary.base import CALIBRATION_STEPS, SummaryModel
from emc_gym.models.summary.blend import MIDDLE_TIME, Prior
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.folding import cross_fitting_folds, sampling_order
from emc_gym.models.summary.jumps import telling_steps
from emc_gym.models.summary.member import Examples, Member, Rows
from emc_gym.models.summary.reading import read_series
from emc_gym.progress import report
from emc_gym.saving.fields import TRANSIENT, Count

if TYPE_CHECKING:
    from emc_gym.models.summary.roster import Candidate

_PEAK_SERIES = 2000
_CALIBRATION_PREFIXES = 150_000  # Times the labels.

_PRIOR_SPREAD = 0.5


class _Team:
    """Members, with the place of each one's scores and memory."""

    def __init__(self, members: list[Member], n_labels: int, memory_start: int) -> None:
        self.members = members
        self.n_labels = n_labels
        *self.starts, self.memory_size = accumulate((member.memory_size for member in members), initial=memory_start)
        ends = list(accumulate(member.n_scores for member in members))
        self.slots = [slice(end - member.n_scores, end) for member, end in zip(members, ends, strict=True)]
        self.n_scores = ends[-1]

    def scores(self, rows: Rows) -> np.ndarray:
        scores = np.zeros((self.n_scores, len(rows.owner), self.n_labels))
        for member, start, slot in zip(self.members, self.starts, self.slots, strict=True):
            member.score(rows, start, scores[slot])
        return scores


class _CrossFitting(NamedTuple):
    """What gives honest probabilities for the training series.

    Attributes:
        fold: `[N]`.
        teams: For each fold, the members that never saw it.
        paths: Their probabilities for the series that the blend was fitted on.
        place: `[N]`, each series' place among those, or `NOT_FOUND`.
        excess: With onsets, `[L]`, the log-odds by which the teams peak higher than the deployed members.
    """

    fold: np.ndarray
    teams: list[_Team]
    paths: Paths
    place: np.ndarray
    excess: np.ndarray | None


@dataclass(eq=False, repr=False)
class Ensemble(SummaryModel):
    """Members of several kinds, which suit waveforms, levels and events. `roster.py` says which are trained.

    Each also comes in a form for each fold that never saw that fold. The training series thereby get honest
    scores, on which the blend and the stopping rule are fitted. Members that do not help there are dropped.
    With onsets, `alarm_roster.py` says which are trained.
    """

    members: list[Member] = field(init=False, repr=False)
    lead: Count | None = field(init=False, repr=False, default=None)
    cross_fitting: _CrossFitting | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    learns_onsets = True
    calibrated = True
    trust = 0.5  # Its risk is far less noisy than its errors, but a little biased, most of all where it is sure.

    @property
    def needs_validation(self) -> bool:
        return False

    def check_loaded(self) -> None:
        super().check_loaded()
        for member in self.members:
            member.check_fits(self.features, self.n_labels)
        self.blend.check_shape(self.n_labels, self._team.n_scores)

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        some_known_label(train.Y, "training")
        self._take_shape(train)
        self.lead = train.lead
        vars(self).pop("_team", None)
        fold = cross_fitting_folds(train, seed)
        order = sampling_order(fold)
        shuffled = train.with_horizon(self.horizon).subset(order)
        if self.lead is not None:
            shuffled = shuffled.with_lead(self.lead)
        rng = np.random.default_rng(seed)

        with threadpool_limits(1):  # Threads come from `jobs`. Those of BLAS would change the rounding.
            candidates = self._train_members(train, shuffled, fold[order], rng, seed)
            examples = Examples(shuffled, fold[order], int(fold.max()) + 1, self.features)
            report(0.8)

            by_fold = list(zip(*(candidate.fitted.by_fold for candidate in candidates), strict=True))
            prior = Prior(np.concatenate([candidate.prior for candidate in candidates]), _PRIOR_SPREAD)
            sample = examples.first(series_for(shuffled, self.horizon))
            kept, paths = self._calibrate(sample, [self._team_of(members) for members in by_fold], prior, train, rng)

        self.members = list(compress((candidate.fitted.deployed for candidate in candidates), kept))
        place = np.full(len(train), NOT_FOUND)
        place[order[: len(sample.fold)]] = np.arange(len(sample.fold))
        teams = [self._team_of(compress(members, kept)) for members in by_fold]
        excess = None if self.lead is None else self._peak_excess(sample.first(_PEAK_SERIES), teams)
        # With paths for every series, the folds' members are of no more use.
        self.cross_fitting = _CrossFitting(fold, teams if (place == NOT_FOUND).any() else [], paths, place, excess)
        return self

    def _train_members(
        self, train: Dataset, shuffled: Dataset, fold: np.ndarray, rng: np.random.Generator, seed: int
    ) -> list["Candidate"]:
        """Also sets the `features`. `fold` is that of the `shuffled` series."""
        # They load SciPy's linear algebra, which deciding does not need.
        from emc_gym.models.summary import alarm_roster, roster

        if self.lead is not None:
            before = shuffled.before_onsets()
            features = RunningFeatures.fit(before, filtered=True)
            self.features, candidates = alarm_roster.train_members(before, fold, features, seed)
            return candidates
        features = RunningFeatures.fit(train, filtered=True)
        n_series, per_series = roster.table_shape(train, features.size)
        in_table = shuffled.subset(slice(n_series))
        steps = telling_steps(in_table, in_table.last_steps(self.horizon), per_series, rng)
        self.features, table = features.without_constants(features.at(in_table, steps))
        report(0.1)
        return roster.train_members(Examples(shuffled, fold, int(fold.max()) + 1, self.features), table, seed)

    def out_of_fold(self, series: Series) -> np.ndarray:
        return self._training_rows(series) != NOT_FOUND

    def honest_paths(self, series: Series) -> Paths:
        if self.cross_fitting is None:
            return super().honest_paths(series)
        self._check_variables(series)
        fold, teams, known_paths, place, excess = self.cross_fitting
        training_row = self._training_rows(series)
        is_new = training_row == NOT_FOUND
        place = np.where(is_new, NOT_FOUND, place[training_row])
        index, t = series.places(self.step_limit)

        paths = Paths.empty(series.last_steps(self.step_limit), 0, self.n_labels)
        is_known = place[index] != NOT_FOUND
        paths.proba[is_known] = known_paths.at(place[index[is_known]], t[is_known])
        held_out_of = np.where(is_new | (place != NOT_FOUND), NOT_FOUND, fold[training_row])
        for team, chosen in [(self._team, is_new), *((team, held_out_of == k) for k, team in enumerate(teams))]:
            if chosen.any():
                paths.proba[chosen[index]] = self._paths_by(team, series.subset(chosen))
        if excess is not None:
            paths.proba[~is_new[index]] = peaks.lowered(paths.proba[~is_new[index]], excess)
        return paths

    def _peak_excess(self, examples: Examples, teams: list[_Team]) -> np.ndarray:
        data = examples.data
        by_a_fold = np.empty((data.lengths.sum(), self.n_labels), np.float32)
        for k in np.unique(examples.fold):
            chosen = examples.fold == k
            by_a_fold[chosen.repeat(data.lengths)] = self._paths_by(teams[k - 1], data.subset(chosen))
        return peaks.excess(by_a_fold, self._paths_by(self._team, data), data)

    def _training_rows(self, series: Series) -> np.ndarray:
        """Each series' place among those that were cross-fitted, or `NOT_FOUND`."""
        if self.cross_fitting is None or self.training_series is None:
            return np.full(len(series), NOT_FOUND)
        return self.training_series.find(series)

    def _team_of(self, members: Iterable[Member]) -> _Team:
        return _Team(list(members), self.n_labels, self._own_memory_start)

    @cached_property
    def _team(self) -> _Team:
        return self._team_of(self.members)

    @property
    def _own_memory_size(self) -> int:
        return self._team.memory_size - self._own_memory_start

    def _scores(self, rows: Rows) -> np.ndarray:
        return self._team.scores(rows)

    def _paths_by(self, team: _Team, series: Series) -> np.ndarray:
        def read(x: np.ndarray, owner: np.ndarray, memory: np.ndarray, _: np.ndarray) -> np.ndarray:
            rows = self._rows(x, owner, memory)
            return self.blend(team.scores(rows), rows.steps, self.horizon)

        return read_series(read, team.memory_size, self.n_labels, series, series.last_steps(self.step_limit))

    def _held_out_scores(self, examples: Examples, teams: list[_Team]) -> np.ndarray:
        """`[S, steps of all series, L]`, each series' by the team that never saw it."""
        lengths = examples.lengths
        scores = np.empty((teams[0].n_scores, lengths.sum(), self.n_labels), np.float32)

        def score_fold(k: int) -> None:
            def read(x: np.ndarray, owner: np.ndarray, memory: np.ndarray, _: np.ndarray) -> np.ndarray:
                return np.concatenate(teams[k].scores(self._rows(x, owner, memory)), axis=1, dtype=np.float32)

            chosen = examples.fold == k
            width = len(scores) * self.n_labels
            found = read_series(read, teams[k].memory_size, width, examples.data.subset(chosen), lengths[chosen])
            scores[:, chosen.repeat(lengths)] = found.reshape(len(found), len(scores), -1).swapaxes(0, 1)

        each(score_fold, np.unique(examples.fold))
        return scores

    def _calibrate(
        self, examples: Examples, teams: list[_Team], prior: Prior, train: Dataset, rng: np.random.Generator
    ) -> tuple[np.ndarray, Paths]:
        """Fit the blend. Returns a mask of the members that it needs, and its probabilities for these series."""
        scores = self._held_out_scores(examples, teams)
        report(0.9)
        paths = Paths.empty(examples.lengths, 0, self.n_labels)
        few, index, steps = self._calibration_steps(examples, rng)
        sampled = scores[:, paths.outputs.row(index[:, None], steps)]
        if self.lead is None:
            fitter = self._blend_fitter(sampled, steps, few.Y, train, prior)
        else:  # Late steps come from a few long series, too few to say how the weights should move in time.
            fitter = self._blend_fitter(sampled, np.full(steps.shape, MIDDLE_TIME * self.horizon), few.Y, few, prior)
        kept = fitter.useful(teams[0].slots)
        used = kept.repeat([member.n_scores for member in teams[0].members])
        self.blend = fitter.blend(used)
        self._keep_held_out(sampled[used], steps, few.Y)

        _, t = paths.outputs.places()
        paths.proba[:] = self.blend(scores[used].astype(float), t.astype(float), self.horizon)
        return kept, paths

    def _calibration_steps(
        self, examples: Examples, rng: np.random.Generator
    ) -> tuple[Dataset, np.ndarray, np.ndarray]:
        """What the blend is fitted to: n labelled series or prefixes, each one's place, and steps `[n, K]` of each."""
        if self.lead is None:
            few = examples.first(self._calibration_size())
            return few.data, np.arange(len(few.data)), telling_steps(few.data, few.lengths, CALIBRATION_STEPS, rng)
        index, steps = examples.data.before_onsets().places()
        chosen = rng.permutation(len(index))[: _CALIBRATION_PREFIXES // self.n_labels]
        return examples.data.prefixes(index[chosen], steps[chosen]), index[chosen], steps[chosen, None]
