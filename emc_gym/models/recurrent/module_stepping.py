"""Checks and steps a user's module."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.threads import one_thread

_FORM = """It must have this form:

    class Net(torch.nn.Module):
        def __init__(self, n_inputs, n_labels): ...
        def forward(self, x, state):  # x is [B, n_inputs]; state is None at first, then what you returned
            return features, logits, state  # [B, V], [B, n_labels], and one tensor [B, ...] of a fixed shape"""

_PROBE_BATCHES = 3, 5  # Two sizes, so that no other axis passes for the batch's.
_PROBE_STEPS = 3
_TOLERANCE = 1e-4


def check_class(cls: Any, arguments: dict[str, Any]) -> None:
    if not (isinstance(cls, type) and issubclass(cls, nn.Module)):
        given = f"an instance of {type(cls).__name__}" if isinstance(cls, nn.Module) else repr(cls)
        raise ValueError(f"TorchModel takes a subclass of torch.nn.Module, but got {given}. {_FORM}")
    for name, function, values, keywords in (
        ("__init__", cls, ("n_inputs", "n_labels"), arguments),
        ("forward", cls.forward, ("self", "x", "state"), {}),
    ):
        try:
            inspect.signature(function).bind(*values, **keywords)
        except TypeError as error:
            raise ValueError(f"{cls.__name__}.{name} cannot be called: {error}. {_FORM}") from None


class ModuleStepper:
    """Steps a module on arrays. A row of memory is the module's state, flattened, and then 1 once it has one.

    Attributes:
        n_features: V.
    """

    def __init__(self, module: nn.Module, n_inputs: int, n_labels: int, weights: dict[str, np.ndarray]) -> None:
        self.module = module.eval()
        self._n_inputs = n_inputs
        self._n_labels = n_labels
        try:
            module.load_state_dict(_tensors(weights))
        except RuntimeError as error:
            raise ValueError(f"The stored weights do not fit the module {type(module).__name__}: {error}") from None
        features, state = self._check()
        self.n_features = features.shape[1]
        self._blank = None if state is None else torch.zeros_like(state[:1])
        self.memory_size = 1 if state is None else state[0].numel() + 1
        self._starts_from_zeros = self._zeros_are_no_state()

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.module.load_state_dict(_tensors(weights))
        self._starts_from_zeros = self._zeros_are_no_state()  # A first state may be learnt.

    @one_thread()
    @torch.inference_mode()
    def __call__(self, inputs: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features, probabilities and the new memory."""
        x = torch.from_numpy(inputs)
        started = memory[:, -1] != 0
        if self._starts_from_zeros or started.all():
            return self._step(x, self._state_in(memory))
        if not started.any():
            return self._step(x, None)
        # Series that begin here and those that go on need a call each.
        going_on = self._step(x[started], self._state_in(memory[started]))
        beginning = self._step(x[~started], None)
        order = np.argsort(np.argsort(~started, kind="stable"))
        features, proba, memory = (np.concatenate(parts)[order] for parts in zip(going_on, beginning, strict=True))
        return features, proba, memory

    def _step(self, x: Tensor, state: Tensor | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features, logits, state = self.module(x, state)
        memory = np.empty((len(x), self.memory_size), np.float32)
        if state is not None:
            memory[:, :-1] = state.reshape(len(x), -1).numpy()
        memory[:, -1] = 1
        return features.numpy(), logits.sigmoid().numpy(), memory

    def _state_in(self, memory: np.ndarray) -> Tensor | None:
        """A copy, since a module may change its state in place."""
        if self._blank is None:
            return None
        return torch.from_numpy(memory[:, :-1].copy()).to(self._blank.dtype).view(-1, *self._blank.shape[1:])

    def _probe(self, n_series: int) -> Tensor:
        return torch.from_numpy(np.random.default_rng(0).standard_normal((n_series, self._n_inputs), np.float32))

    @one_thread()
    @torch.no_grad()
    def _zeros_are_no_state(self) -> bool:
        """If so, as with torch's own cells, one call serves a batch in which only some series begin."""
        if self._blank is None:
            return True
        x = self._probe(_PROBE_BATCHES[0])
        from_none = self.module(x.clone(), None)
        from_zeros = self.module(x, self._blank.repeat_interleave(len(x), dim=0))
        return all(torch.equal(*pair) for pair in zip(from_none, from_zeros, strict=True))

    @one_thread()
    @torch.no_grad()
    def _check(self) -> tuple[Tensor, Tensor | None]:
        """Run a few steps, and return the last features and state."""
        shapes = set()
        logits_of_first = []
        for n_series in _PROBE_BATCHES:
            state = None
            for _ in range(_PROBE_STEPS):
                features, logits, state = self._checked_step(self._probe(n_series), state)
                shapes.add((features.shape[1:], None if state is None else state.shape[1:]))
            logits_of_first.append(logits[0])
        if len(shapes) > 1:
            raise self._error("returns features or a state whose shape changes from step to step, or with the batch")
        in_small, in_large = logits_of_first
        if not torch.allclose(in_small, in_large, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True):
            raise self._error("gives a series other logits in another batch, even in evaluation mode")
        return features, state

    def _checked_step(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor, Tensor | None]:
        try:
            outputs = self.module(x, state)
        except Exception as error:
            given = "None" if state is None else f"of shape {list(state.shape)}"
            raise self._error(f"failed on x of shape {list(x.shape)} and the state {given} ({error})") from error
        if not isinstance(outputs, tuple | list) or len(outputs) != 3:
            raise self._error(f"returned {_describe(outputs)}, not three values")
        features, logits, state = outputs
        size = len(x)
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != size:
            raise self._error(f"returned {_describe(features)} as features, where [{size}, V] is needed")
        if not isinstance(logits, Tensor) or logits.shape != (size, self._n_labels):
            raise self._error(f"returned {_describe(logits)} as logits, where [{size}, {self._n_labels}] is needed")
        if state is not None and (not isinstance(state, Tensor) or state.shape[:1] != (size,)):
            raise self._error(f"returned {_describe(state)} as its state, where one tensor [{size}, ...] is needed")
        return features, logits, state

    def _error(self, what: str) -> ValueError:
        return ValueError(f"{type(self.module).__name__}.forward {what}. {_FORM}")


def _tensors(weights: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in weights.items()}


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {list(value.shape)}"
    return (
        f"a {type(value).__name__} of {len(value)}" if isinstance(value, tuple | list) else repr(type(value).__name__)
    )
