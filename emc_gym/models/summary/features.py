"""Statistics of a series so far, updated one reading at a time in constant memory."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.data import Dataset, Series
from emc_gym.models.summary.reading import read_series
from emc_gym.models.summary.scaling import RobustScaler
from emc_gym.saving.fields import Count, Floats, Indices, Positive, require

# The table of all features has these blocks for each channel, then two for each variable, the time, and six more.
MEAN, SPREAD, LOW, HIGH, FIRST, LAST = range(6)
_PER_CHANNEL = 6
SHARE_MEASURED, AGE = range(2)
_OF_GAPS = 2
QUIET, TOTAL, CHANGE, OUTLIERS, EXCESS_LOW, EXCESS_HIGH = range(6)
_OF_EVENTS = 6

# A variable's memory: these numbers, then each filter's average and energy, then six statistics of each channel.
_COUNT, _AGE, _QUIET, _OUTLIERS, _EXCESS_LOW, _EXCESS_HIGH = range(6)
_FILTERS = 6

_MAX_CHANNELS = 96  # Over all variables.
# Series longer than this get two filters anyway, unless they have more variables than that.
_LONG_SERIES = 64
_MANY_VARIABLES = 128
_FEW_FILTERS = 2
_SHORTEST_SCALE = 2
# The longest scale is this share of a series, or the second where the filters are few.
_LONGEST_SCALE = 1 / 4
_LONGEST_OF_FEW = 1 / 16


@dataclass(frozen=True, eq=False)
class RunningFeatures:
    """The mean, standard deviation, minimum, maximum, first and last value of each scaled variable, and more.

    The rest are the share of steps measured, the time since the last reading and since the last that was not the
    median, the total, the change since the start, and the outliers' number and size. An outlier reaches those and,
    cut short, the minimum and maximum. A variable not yet measured counts as its median.

    A level tells little about a waveform. So each filter adds two channels, which get the first six statistics:
    the difference between a moving average and a slower one, and the logarithm of its recent size.

    Attributes:
        scales: Each filter's span in steps.
        columns: Those of the table of all features that are used, in rising order.
        energy_span: A band's size is averaged over this many times its scale.
        energy_floor: Sizes below this count for little.
    """

    scaler: RobustScaler
    scales: Floats
    horizon: Count
    columns: Indices
    energy_span: Positive = 4.0
    energy_floor: Positive = 0.01

    @classmethod
    def fit(cls, train: Dataset, filtered: bool = False) -> Self:
        """With every column. See `without_constants`."""
        scales = _filter_scales(train) if filtered else np.zeros(0)
        columns = np.arange(_table_size(train.n_features, len(scales)))
        return cls(RobustScaler.fit(train), scales, train.horizon, columns)

    def without_constants(self, table: np.ndarray) -> tuple[Self, np.ndarray]:
        """These features and their `table [..., F]`, less the columns that never vary in it. The time stays."""
        rows = table.reshape(-1, self.size)
        kept = (rows != rows[0]).any(0) | (self.columns == self._time_column)
        return replace(self, columns=self.columns[kept]), table.compress(kept, axis=-1)

    def check_loaded(self) -> None:
        require(self.scales.ndim == 1 and (self.scales >= 1).all(), "a filter's scales are out of range")
        require(self.columns.ndim == 1 and self.columns.max() < self._table_size, "a feature is out of range")

    @property
    def n_variables(self) -> int:
        return len(self.scaler.centre)

    @property
    def size(self) -> int:
        """F."""
        return len(self.columns)

    @cached_property
    def memory_size(self) -> int:
        """The step count, and then each variable's."""
        return 1 + self.n_variables * (_FILTERS + 2 * len(self.scales) + _PER_CHANNEL * self._n_channels)

    @property
    def latest(self) -> np.ndarray:
        """Which of the F features describe the latest reading, not the whole series. The last is the time."""
        first = LAST * self._n_channels * self.n_variables
        return np.flatnonzero((self.columns >= first) & (self.columns <= self._time_column))

    def read(
        self, x: np.ndarray, owner: np.ndarray, memory: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """As a `Reader`, in the first columns of `memory`: the `wanted` rows' features `[R, F]`, and their steps."""
        return _read(x, owner, memory, wanted, *self._arguments)

    def at(self, series: Series, steps: np.ndarray) -> np.ndarray:
        """The features `[N, K, F]` of each series after rising `steps`, `[K]` or `[N, K]`, or else at its end."""
        steps = np.broadcast_to(np.minimum(steps, self.horizon), (len(series), steps.shape[-1]))
        return read_series(lambda *rows: self.read(*rows)[0], self.memory_size, self.size, series, steps)

    @property
    def _n_channels(self) -> int:
        return 1 + 2 * len(self.scales)

    @property
    def _time_column(self) -> int:
        return (_PER_CHANNEL * self._n_channels + _OF_GAPS) * self.n_variables

    @property
    def _table_size(self) -> int:
        return _table_size(self.n_variables, len(self.scales))

    @cached_property
    def _arguments(self) -> tuple[object, ...]:
        """In the types that the kernel is compiled for."""
        constants = np.array([self.horizon, self.energy_span, self.energy_floor], float)
        return self.scaler.table, self.scales.astype(float), constants, self.columns.astype(np.uint32)


def _table_size(n_variables: int, n_filters: int) -> int:
    return (_PER_CHANNEL * (1 + 2 * n_filters) + _OF_GAPS + _OF_EVENTS) * n_variables + 1


def _filter_scales(train: Dataset) -> np.ndarray:
    """The fewer the variables and the longer the series, the more there are."""
    length = float(np.median(train.last_steps(train.horizon)))
    affordable = (_MAX_CHANNELS // train.n_features - 1) // 2  # A variable is one channel, and a filter two.
    if length > _LONG_SERIES and train.n_features <= _MANY_VARIABLES:
        affordable = max(affordable, _FEW_FILTERS)
    count = max(min(int(np.log2(length)) - 1, affordable), 0)
    longest = length * (_LONGEST_SCALE if count > _FEW_FILTERS else _LONGEST_OF_FEW)
    return np.geomspace(_SHORTEST_SCALE, max(longest, _SHORTEST_SCALE), count)


@kernel
def _read(
    x: np.ndarray,
    owner: np.ndarray,
    memory: np.ndarray,
    wanted: np.ndarray,
    scaling: np.ndarray,
    scales: np.ndarray,
    constants: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    horizon, energy_span, energy_floor = constants[0], constants[1], constants[2]
    n_variables = x.shape[1]
    n_channels = 1 + 2 * len(scales)
    first_statistic = _FILTERS + 2 * len(scales)
    per_variable = first_statistic + _PER_CHANNEL * n_channels
    gaps = _PER_CHANNEL * n_channels * n_variables
    time_column = gaps + _OF_GAPS * n_variables
    events = time_column + 1

    n_wanted = 0
    for r in range(len(x)):
        n_wanted += wanted[r]
    features = np.empty((n_wanted, len(columns)), np.float32)
    steps = np.empty(n_wanted)
    table = np.empty(events + _OF_EVENTS * n_variables, np.float32)
    channels = np.empty(n_channels)
    filled = 0

    for r in range(len(x)):
        own = memory[owner[r]]
        own[0] += 1
        for m in range(n_variables):
            at = 1 + m * per_variable
            statistics = at + first_statistic
            scaled = (x[r, m] - scaling[0, m]) * scaling[1, m]
            limit = scaling[2, m]
            own[at + _AGE] += 1
            own[at + _QUIET] = 0 if abs(scaled) > 0 else own[at + _QUIET] + 1
            if abs(scaled) > limit:
                cut = math.copysign(math.asinh(limit) / 2, scaled)
                own[statistics + LOW] = min(own[statistics + LOW], cut)
                own[statistics + HIGH] = max(own[statistics + HIGH], cut)
                own[at + _OUTLIERS] += 1
                excess = at + (_EXCESS_HIGH if scaled > 0 else _EXCESS_LOW)
                own[excess] = max(own[excess], math.log(abs(scaled) / limit))
            if not abs(scaled) <= limit:
                continue

            own[at + _COUNT] += 1
            own[at + _AGE] = 0
            weight = 1 / own[at + _COUNT]  # It also starts each moving average at its first reading.
            faster = channels[0] = math.asinh(scaled) / 2 if scaled else 0.0
            for s in range(len(scales)):
                average = at + _FILTERS + 2 * s
                energy = average + 1
                own[average] += (channels[0] - own[average]) * max(weight, 1 / scales[s])
                band = faster - own[average]
                faster = own[average]
                own[energy] += (abs(band) - own[energy]) * max(weight, 1 / (energy_span * scales[s]))
                channels[1 + s] = band
                channels[1 + len(scales) + s] = math.log(1 + own[energy] / energy_floor)
            for c in range(n_channels):
                value = channels[c]
                of = statistics + c * _PER_CHANNEL
                if weight == 1:
                    own[of + FIRST] = value
                    # These are 0 unless an outlier came first.
                    own[of + LOW] = own[of + LOW] or value
                    own[of + HIGH] = own[of + HIGH] or value
                own[of + LAST] = value
                own[of + LOW] = min(own[of + LOW], value)
                own[of + HIGH] = max(own[of + HIGH], value)
                # Welford's update, which loses no precision on a long series.
                deviation = value - own[of + MEAN]
                own[of + MEAN] += deviation * weight
                own[of + SPREAD] += deviation * deviation * (1 - weight)
        if not wanted[r]:
            continue

        t = own[0]
        table[time_column] = t / horizon
        for m in range(n_variables):
            at = 1 + m * per_variable
            statistics = at + first_statistic
            count = own[at + _COUNT]
            for c in range(n_channels):
                of = statistics + c * _PER_CHANNEL
                for statistic in range(_PER_CHANNEL):
                    table[(statistic * n_channels + c) * n_variables + m] = own[of + statistic]
                table[(SPREAD * n_channels + c) * n_variables + m] = math.sqrt(own[of + SPREAD] / max(count, 1))
            age = own[at + _AGE] if count else horizon
            table[gaps + SHARE_MEASURED * n_variables + m] = count / t
            table[gaps + AGE * n_variables + m] = math.log(1 + age) if age else 0.0
            quiet = own[at + _QUIET] if own[at + _QUIET] < t else horizon
            table[events + QUIET * n_variables + m] = math.sqrt(quiet / horizon)
            table[events + TOTAL * n_variables + m] = own[statistics + MEAN] * count / math.sqrt(horizon)
            table[events + CHANGE * n_variables + m] = own[statistics + LAST] - own[statistics + FIRST]
            table[events + OUTLIERS * n_variables + m] = own[at + _OUTLIERS]
            table[events + EXCESS_LOW * n_variables + m] = own[at + _EXCESS_LOW]
            table[events + EXCESS_HIGH * n_variables + m] = own[at + _EXCESS_HIGH]
        for f in range(len(columns)):
            features[filled, f] = table[columns[f]]
        steps[filled] = t
        filled += 1
    return features, steps
