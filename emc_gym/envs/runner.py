"""The one engine. The envs, `evaluate`, `decide` and live streams all play their series through it."""

import copy
from typing import Any, Self

import numpy as np

from emc_gym.cost import Cost
from emc_gym.decisions import OPEN, Decisions
from emc_gym.envs.conditioning import conditioning, dependence_under
from emc_gym.envs.episode import ENDLESS, Episode
from emc_gym.models import Model

_FEW_VALUES = 250
_PADDING = 16  # Rows whose length is a power of two compete for the same cache lines, and transpose slowly.


class Runner:
    """Steps a model through one series (`batch_shape=()`) or a batch (`(B,)`), and locks its decisions.

    After `start`, a step is `read`, `observation` and `act`. As in `Episode`, arrays have the batch axis last;
    only readings, observations and `Decisions` have it first.

    Attributes:
        episode: Time, and what has been decided.
        memory: `[..., B]`, the model's.
        output: `[V + L, ...]`, its latest state features and marginal probabilities.
        limit: The last step of a series whose end is not known.
        conditioning: How labels are shown and locked if the loss is not Hamming loss; otherwise None.
    """

    episode: Episode
    memory: np.ndarray
    output: np.ndarray

    def __init__(self, model: Model, cost: Cost, batch_shape: tuple[int, ...]) -> None:
        self.model = model
        self.decide = cost.decision_rule(model.n_labels, len(batch_shape))
        self.conditioning = conditioning(cost, dependence_under(cost, model))
        self.limit = model.step_limit or ENDLESS
        self._gives_set_proba = cost.loss == "subset"
        self._proba_rows = slice(model.state_size, None)
        self._clock = (np.arange(model.horizon + 1) / model.horizon).astype(np.float32)
        self._no_output = np.zeros((model.state_size + model.n_labels, *batch_shape), np.float32)
        # A model always sees a batch axis; these add and drop it for a single series.
        self._to_batch: Any = slice(None) if batch_shape else None
        self._from_batch: Any = slice(None) if batch_shape else 0

    @property
    def proba(self) -> np.ndarray:
        """The latest probabilities as a policy sees them, `[L, ...]`."""
        if self.conditioning is None:
            return self.output[self._proba_rows]
        return self.conditioning.shown(self.episode, self.marginals)

    @property
    def marginals(self) -> np.ndarray:
        """`[L, ...]`, whatever has been locked."""
        return self.output[self._proba_rows]

    def start(self, last_step: Any) -> None:
        """Begin a series in every row. Open labels will halt at `last_step [...]`."""
        self.episode = Episode.begin(self.model.n_labels, last_step)
        self.memory = self._initial_memory(last_step.size)
        self.output = self._no_output.copy()

    def restart(self, rows: np.ndarray, last_step: Any) -> None:
        """Begin new series in `rows`."""
        self.episode.restart(rows, last_step)
        self._forget(rows)

    def read(self, x: np.ndarray, finished: np.ndarray | None = None) -> None:
        """Show the model the next readings, `[..., M]`. Rows that are `finished` keep their last output."""
        self.episode.next_step()
        self._step_model(x, finished)

    def observation(self, rows: np.ndarray | None = None) -> np.ndarray:
        """`[..., V + 2L + 1]`, as `Layout` describes it."""
        output = self.output if self.conditioning is None else self._conditioned_output()
        parts = [output, ~self.episode.open, self._time()[None]]
        if rows is not None:
            parts = [part.take(rows, axis=1) for part in parts]
        return np.concatenate(parts).T

    def contiguous_observation(self) -> np.ndarray:
        """A batch's `observation` in C order, which torch's `view` needs."""
        episode = self.episode
        width = len(self.output)
        n_series = len(episode.t)
        columns = np.empty((width + len(episode.open) + 1, n_series + _PADDING), np.float32)[:, :n_series]
        columns[:width] = self.output if self.conditioning is None else self._conditioned_output()
        columns[width:-1] = ~episode.open
        columns[-1] = self._time()
        return columns.T.copy()

    def act(self, halt: np.ndarray) -> np.ndarray:
        """Halt the labels in `halt [L, ...]`. Returns those that halted now."""
        if self.model.lead is not None:
            return self.episode.alarm(halt, self.output[self._proba_rows])
        if self.conditioning is None:
            return self.episode.halt(halt, self.output[self._proba_rows], self.decide)
        return self.conditioning.halt(self.episode, halt, self.marginals)

    def finish(self) -> None:
        """The series have ended sooner than `last_step`: halt their open labels on the latest reading."""
        self.episode.last_step = self.episode.t
        self.act(np.zeros_like(self.episode.open))

    def decisions(self, rows: Any = ...) -> Decisions:
        """Those so far, of all series or of some `rows` of a batch."""
        episode = self.episode
        is_open = episode.open[:, rows]
        proba = np.where(is_open, self.proba[:, rows], episode.proba[:, rows])
        valid = (proba >= 0) & (proba <= 1)
        if np.count_nonzero(valid) < valid.size:
            raise ValueError(f"{self.model!r} gave {proba[~valid][0]} as a probability.")
        t = np.asarray(episode.t)[rows]
        if np.count_nonzero(t) < t.size:
            proba = np.where(t > 0, proba, np.float32("nan"))
        lengths = np.asarray(episode.last_step)[rows].copy()
        if self.model.lead is not None:
            lengths = np.where(lengths == ENDLESS, t, lengths)
        return Decisions(
            labels=np.where(is_open, OPEN, episode.labels[:, rows]).T,
            proba=proba.T,
            steps=episode.steps[:, rows].T.astype(np.int64),
            horizon=self.model.horizon,
            forced=episode.forced[:, rows].T.copy(),
            set_proba=self._set_proba(rows),
            lengths=lengths,
        )

    def state(self) -> dict[str, np.ndarray]:
        """Everything that playing changes, by name. These are the arrays themselves, not copies."""
        return vars(self.episode) | {"memory": self.memory, "output": self.output}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Go on from a `state`, whose arrays become the runner's own."""
        arrays = dict(state)
        self.memory = arrays.pop("memory")
        self.output = arrays.pop("output")
        self.episode = Episode(**arrays)

    def take(self, rows: np.ndarray) -> Self:
        """A copy of `rows` of a batch, which can advance by themselves and be `put` back."""
        part = copy.copy(self)
        part.restore({name: array[..., rows] for name, array in self.state().items()})
        return part

    def put(self, rows: np.ndarray, part: Self) -> None:
        advanced = part.state()
        for name, array in self.state().items():
            array[..., rows] = advanced[name]

    def _time(self) -> np.ndarray:
        """`t / horizon`, which stays at 1 in a series that outlasts the horizon."""
        if self.model.lead is None:
            return self._clock[self.episode.t]
        return self._clock.take(self.episode.t, mode="clip")

    def _set_proba(self, rows: Any) -> np.ndarray | None:
        if not self._gives_set_proba:
            return None
        assert self.conditioning is not None
        return self.conditioning.chance(
            self.marginals[:, rows], self.episode.labels[:, rows], ~self.episode.open[:, rows]
        )

    def _conditioned_output(self) -> np.ndarray:
        return np.concatenate((self.output[: self._proba_rows.start], self.proba))

    def _initial_memory(self, n_series: int) -> np.ndarray:
        return self.model.initial_state(n_series).T

    def _forget(self, rows: np.ndarray) -> None:
        set_rows(self.memory, rows, self._initial_memory(len(rows)))

    def _step_model(self, x: np.ndarray, finished: np.ndarray | None) -> None:
        if finished is not None and len(finished) == 0:
            finished = None
        if finished is not None:
            # Stepping every row is cheapest. These go from a blank memory, so that none passes the horizon.
            self._forget(finished)
        halted = ~self.episode.open
        features, proba, memory = self.model.advance(x[self._to_batch], halted.T[self._to_batch], self.memory.T)
        output = np.empty(self.output.shape, np.float32)  # What follows is fastest in C order, whatever the model's.
        np.concatenate((features[self._from_batch].T, proba[self._from_batch].T), out=output)
        if finished is not None:
            set_rows(output, finished, self.output.take(finished, axis=1))
        self.output = output
        self.memory = memory.T


def set_rows(array: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """`array[..., rows] = values`. For many values memory order is four times as fast as NumPy's own order."""
    if values.size > _FEW_VALUES and array.flags.c_contiguous:
        places = np.arange(0, array.size, array.shape[-1])[:, None] + rows
        array.reshape(-1)[places] = values.reshape(places.shape)
    else:
        array[..., rows] = values
