"""One stream whose rows are lent to live series, and which grows with their number."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from emc_agents.estimator.stream import Stream

_FIRST_WIDTH = 64
_OPEN_LABELS = "open_labels"


class Slots:
    """
    Attributes:
        open_labels: `[slots, L]`, False once a label's decision has been passed on.
    """

    def __init__(self, new_stream: Callable[[int], Stream], n_labels: int) -> None:
        self.stream = new_stream(_FIRST_WIDTH)
        self.open_labels = np.ones((_FIRST_WIDTH, n_labels), bool)
        self._new_stream = new_stream
        # A new stream has only the runner's arrays. The policy's come with the first reading.
        self._runner_names = set(self.stream.state())
        self._free = list(reversed(range(_FIRST_WIDTH)))

    def take(self) -> int:
        if not self._free:
            width = len(self.open_labels)
            self._rebuild(2 * width, np.arange(width), self.stream.state(), self.open_labels)
        return self._free.pop()

    def give_back(self, slots: list[int]) -> None:
        self.stream.restart(slots)
        self.open_labels[slots] = True
        self._free += slots

    def state(self, slots: Sequence[int]) -> dict[str, np.ndarray]:
        """That of the `slots` in use."""
        rows = np.array(slots, int)
        arrays = {name: array.take(rows, self._axis(name)) for name, array in self.stream.state().items()}
        return arrays | {_OPEN_LABELS: self.open_labels[rows]}

    def restore(self, slots: Sequence[int], state: Mapping[str, np.ndarray]) -> None:
        arrays = {name: array for name, array in state.items() if name != _OPEN_LABELS}
        if not self._runner_names <= arrays.keys():
            raise ValueError("some of the model's arrays are missing")
        self._rebuild(max(_FIRST_WIDTH, max(slots, default=0) + 1), np.array(slots, int), arrays, state[_OPEN_LABELS])

    def _rebuild(self, width: int, slots: np.ndarray, arrays: dict[str, np.ndarray], open_labels: np.ndarray) -> None:
        """A stream of this width, whose `slots` have these arrays and whose others are free."""
        stream = self._new_stream(width)
        state = stream.state()
        for name, array in arrays.items():
            if name not in self._runner_names:
                state[name] = np.zeros((*array.shape[:-2], width, array.shape[-1]), array.dtype)
            axis = self._axis(name)
            np.moveaxis(state[name], axis, 0)[slots] = np.moveaxis(array, axis, 0)
        stream.restore(state)
        self.stream = stream
        self.open_labels = np.ones((width, open_labels.shape[1]), bool)
        self.open_labels[slots] = open_labels
        self._free = np.setdiff1d(np.arange(width), slots)[::-1].tolist()

    def _axis(self, name: str) -> int:
        """The runner's arrays have the series on their last axis, and the policy's on their second-last."""
        return -1 if name in self._runner_names else -2
