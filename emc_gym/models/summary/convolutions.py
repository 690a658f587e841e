"""Random causal convolutions, and how often each has passed a level.

The idea is MiniRocket's (Dempster et al., 2021). Its kernels reach far back by dilation, which would need the past
readings. These are built on Laguerre filters (Wahlberg, 1991), whose few numbers of memory cover any span.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.data import Dataset, Series
from emc_gym.models.summary.reading import read_series, spread_steps
from emc_gym.models.summary.scaling import RobustScaler
from emc_gym.saving.fields import Floats, Positive, Shares, require, require_shape

_BANKS = 64
_TAPS = 12
_KERNELS = 16  # On each bank's taps.
_LEVELS = 4  # For each kernel.
_MAX_MIXED = 8
_REACH = 0.5  # The slowest bank spans this share of a typical series.
_DIFFERENCED = 0.35  # The share of banks that read changes, not levels.
_SHORTENED = 0.7  # The share of kernels that use only their first taps, and so the newest readings.
_ZERO_SUM = 0.8  # The share that ignore the level.
_RECENT_SPANS = 0.03, 0.3  # One level of each kernel counts only over a recent span, of these shares of a series.
_LEVEL_SERIES = 64
_LEVEL_STEPS = 16
_JITTER = 1e-3  # A level must not lie on a value that recurs, where rounding would decide.
_TRACE = np.float32(1e-9)  # Keeps what decays from becoming subnormal, which is slow.


@dataclass(frozen=True, eq=False)
class Convolutions:
    """G banks of filters, each on a mixture of the variables, with P kernels on each bank and Q levels for each.

    A feature is the root of the share of steps at which a kernel's output was above a level.
    A variable that is not measured, or is an outlier, keeps its last value.

    Attributes:
        mixtures: `[M, G]`.
        differenced: `[G]`, 1 for a bank that reads its mixture's changes.
        poles: `[G]`. At 0 a bank's taps are the last few readings; nearer to 1 they reach further back.
        kernels: `[P, taps, G]`.
        levels: `[P, Q, G]`.
        forgetting: `[P, Q]`, the least weight of the newest step in a share. 0 counts all steps alike.
        linear_range: Scaled readings count logarithmically beyond this.
    """

    scaler: RobustScaler
    mixtures: Floats
    differenced: Shares
    poles: Shares
    kernels: Floats
    levels: Floats
    forgetting: Shares
    linear_range: Positive = 4.0

    @classmethod
    def fit(cls, train: Dataset, scaler: RobustScaler, rng: np.random.Generator) -> Self:
        """The levels are outputs that some of the first series gave."""
        lengths = train.last_steps(train.horizon)
        typical = float(np.median(lengths))
        spacing = np.geomspace(1, max(_REACH * typical / _TAPS, 1), _BANKS)
        forgetting = np.zeros((_KERNELS, _LEVELS))
        forgetting[:, 0] = 1 - np.exp(-1 / (typical * np.geomspace(*_RECENT_SPANS, _KERNELS)))
        unfitted = cls(
            scaler=scaler,
            mixtures=_random_mixtures(scaler.gain > 0, rng),
            differenced=(rng.random(_BANKS) < _DIFFERENCED).astype(float),
            poles=(spacing - 1) / (spacing + 1),
            kernels=_random_kernels(rng),
            levels=np.zeros((_KERNELS, _LEVELS, _BANKS), np.float32),
            forgetting=forgetting,
        )
        sample = train.subset(slice(_LEVEL_SERIES))
        steps = spread_steps(lengths[:_LEVEL_SERIES], _LEVEL_STEPS, rng)
        outputs = read_series(unfitted._outputs_of, unfitted.memory_size, _KERNELS * _BANKS, sample, steps)
        outputs = outputs.reshape(-1, _KERNELS, _BANKS)
        chosen = rng.integers(len(outputs), size=(_LEVELS, _KERNELS, _BANKS))
        levels = np.take_along_axis(outputs, chosen, axis=0).swapaxes(0, 1)
        return replace(unfitted, levels=(levels + _JITTER * rng.choice([-1, 1], levels.shape)).astype(np.float32))

    def check_loaded(self) -> None:
        require(self.kernels.ndim == 3 and self.kernels.size and self.levels.ndim == 3, "the kernels are misshapen")
        n_kernels, _, n_banks = self.kernels.shape
        require_shape(self.mixtures, len(self.scaler.centre), n_banks)
        require_shape(self.differenced, n_banks)
        require_shape(self.poles, n_banks)
        require_shape(self.levels, n_kernels, self.levels.shape[1], n_banks)
        require_shape(self.forgetting, *self.levels.shape[:2])

    @property
    def size(self) -> int:
        return self.levels.size

    @cached_property
    def memory_size(self) -> int:
        """It is kept in float32, two numbers to each of these."""
        return (self._filter_memory + 1 + self.size + 1) // 2

    def read(
        self, x: np.ndarray, owner: np.ndarray, memory: np.ndarray, wanted: np.ndarray, start: int = 0
    ) -> np.ndarray:
        """As a `Reader` whose memory begins at column `start`."""
        halves = memory.view(np.float32)
        outputs = _convolve(x, owner, halves, 2 * start, *self._filter_arguments)
        return _count(outputs, owner, halves, 2 * start + self._filter_memory, wanted, *self._count_arguments)

    def at(self, series: Series, steps: np.ndarray) -> np.ndarray:
        """The features `[N, K, size]` of each series after `steps [K]`, or at its end if that is sooner."""
        return read_series(self.read, self.memory_size, self.size, series, np.tile(steps, (len(series), 1)))

    def _outputs_of(self, x: np.ndarray, owner: np.ndarray, memory: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return _convolve(x, owner, memory.view(np.float32), 0, *self._filter_arguments).reshape(len(x), -1)[wanted]

    @cached_property
    def _filter_memory(self) -> int:
        """Each variable's last value, each bank's last input, and the taps."""
        _, n_taps, n_banks = self.kernels.shape
        return len(self.mixtures) + (1 + n_taps) * n_banks

    @cached_property
    def _filter_arguments(self) -> tuple[object, ...]:
        arrays = self.mixtures, self.differenced, self.poles, self.kernels
        return self.scaler.table, float(self.linear_range), *(np.ascontiguousarray(a, np.float32) for a in arrays)

    @cached_property
    def _count_arguments(self) -> tuple[np.ndarray, ...]:
        return tuple(np.ascontiguousarray(array, np.float32) for array in (self.levels, self.forgetting))


def _random_mixtures(varies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each bank adds or subtracts a few of the variables that vary."""
    mixtures = np.zeros((len(varies), _BANKS), np.float32)
    candidates = np.flatnonzero(varies) if varies.any() else np.zeros(1, int)
    for bank in range(_BANKS):
        count = rng.integers(min(len(candidates), _MAX_MIXED)) + 1
        mixtures[rng.choice(candidates, count, replace=False), bank] = rng.choice([-1, 1], count)
    return mixtures


def _random_kernels(rng: np.random.Generator) -> np.ndarray:
    each_kernel = _KERNELS, 1, _BANKS
    length = np.where(rng.random(each_kernel) < _SHORTENED, rng.integers(1, _TAPS, each_kernel), _TAPS)
    used = np.arange(_TAPS)[:, None] < length
    kernels = rng.standard_normal((_KERNELS, _TAPS, _BANKS)) * used
    centred = (rng.random(each_kernel) < _ZERO_SUM) & (length > 1)
    return (kernels - centred * used * kernels.sum(1, keepdims=True) / length).astype(np.float32)


@kernel
def _convolve(
    x: np.ndarray,
    owner: np.ndarray,
    memory: np.ndarray,
    start: int,
    scaling: np.ndarray,
    linear_range: float,
    mixtures: np.ndarray,
    differenced: np.ndarray,
    poles: np.ndarray,
    kernels: np.ndarray,
) -> np.ndarray:
    """Every kernel's output, `[R, P, G]`. The banks are the inner loops, which vector instructions run."""
    n_variables = x.shape[1]
    n_kernels, n_taps, n_banks = kernels.shape
    outputs = np.zeros((len(x), n_kernels, n_banks), np.float32)
    mixed = np.empty(n_banks, np.float32)
    was = np.empty(n_banks, np.float32)  # The tap before, at the last step.
    for r in range(len(x)):
        values = memory[owner[r], start : start + n_variables]
        last_mixed = memory[owner[r], start + n_variables : start + n_variables + n_banks]
        taps = memory[owner[r], start + n_variables + n_banks :][: n_taps * n_banks].reshape(n_taps, n_banks)
        for g in range(n_banks):
            mixed[g] = 0
        for m in range(n_variables):
            scaled = (x[r, m] - scaling[0, m]) * scaling[1, m]
            if abs(scaled) <= scaling[2, m]:
                values[m] = np.arcsinh(scaled / linear_range)
            value = values[m]
            for g in range(n_banks):
                mixed[g] += value * mixtures[m, g]

        # A low-pass filter, and then a chain of all-pass filters, each of which delays the one before.
        for g in range(n_banks):
            signal = mixed[g] - differenced[g] * last_mixed[g] + _TRACE
            last_mixed[g] = mixed[g]
            was[g] = taps[0, g]
            taps[0, g] = signal + poles[g] * (was[g] - signal)
        for k in range(1, n_taps):
            before = taps[k - 1]
            tap = taps[k]
            for g in range(n_banks):
                old = tap[g]
                tap[g] = was[g] + poles[g] * (old - before[g])
                was[g] = old

        for p in range(n_kernels):
            for k in range(n_taps):
                for g in range(n_banks):
                    outputs[r, p, g] += kernels[p, k, g] * taps[k, g]
    return outputs


@kernel
def _count(
    outputs: np.ndarray,
    owner: np.ndarray,
    memory: np.ndarray,
    start: int,
    wanted: np.ndarray,
    levels: np.ndarray,
    forgetting: np.ndarray,
) -> np.ndarray:
    """The features of the `wanted` rows. The memory is the step count, and then the shares."""
    n_kernels, n_levels, n_banks = levels.shape
    n_wanted = 0
    for r in range(len(outputs)):
        n_wanted += wanted[r]
    features = np.empty((n_wanted, levels.size), np.float32)
    filled = 0
    for r in range(len(outputs)):
        memory[owner[r], start] += 1
        even_weight = np.float32(1 / memory[owner[r], start])
        flat = memory[owner[r], start + 1 : start + 1 + levels.size]
        shares = flat.reshape(levels.shape)
        for p in range(n_kernels):
            for q in range(n_levels):
                weight = max(even_weight, forgetting[p, q])
                for g in range(n_banks):
                    above = np.float32(1) if outputs[r, p, g] > levels[p, q, g] else _TRACE
                    shares[p, q, g] += (above - shares[p, q, g]) * weight
        if wanted[r]:
            for f in range(len(flat)):
                features[filled, f] = np.sqrt(flat[f])
            filled += 1
    return features
