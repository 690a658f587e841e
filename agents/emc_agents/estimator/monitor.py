"""Any number of live series, by id."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from emc_agents.base import Agent
from emc_agents.estimator import checkpoints
from emc_agents.estimator.drift import DriftWatch, TrainingRanges
from emc_agents.estimator.outcomes import NO_CLASS, Decided, Undecided
from emc_agents.estimator.slots import Slots
from emc_agents.estimator.stream import Stream
from emc_gym import Decisions
from emc_gym.data.errors import OptionError, Report
from emc_gym.data.frames import as_pandas, is_pandas
from emc_gym.data.tables.batch import Steps
from emc_gym.data.tables.live import LiveSteps
from emc_gym.data.tables.parsing import Parser, layout_of
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.table import Sheet
from emc_gym.data.tables.tracks import NO_SLOT, LiveSeries

_LOG = logging.getLogger("emc_gym")
_COLUMN_TYPES = {"series": object, "label": object, "decision": int, "step": int, "forced": bool}
_SLOT_ARRAYS = "slots/"

Ordered = list[tuple[float, Decided]]
"""Decisions, each after its place in the order in which they were made."""


class Monitor:
    """Decides live series from their rows, which may be interleaved. `EarlyClassifier.monitor` makes one.

    `update` and `end` return the new decisions, as a DataFrame with the columns `series`, `label`, `decision`,
    `probability`, `step`, `time` and `forced`. docs/monitor.md has the rules.

    Attributes:
        bookmark: A dict of your own that is saved and resumed with the monitor, such as how far its input was read.
    """

    def __init__(
        self,
        agent: Agent,
        label_names: tuple[str, ...],
        ranges: TrainingRanges | None,
        parser: Parser,
        dtype: np.dtype,
        *,
        end: str | None = None,
        silence: Any = None,
        report: Report | None = None,
        resume: str | os.PathLike[str] | None = None,
    ) -> None:
        self.bookmark: dict[str, Any] = {}
        self.parser = parser
        self._agent = agent
        self._label_names = label_names
        self._exclusive = agent.cost.loss == "class"
        self._ranges = ranges
        self._report = report or _LOG.warning
        self._features = parser.schema.features
        self._new_stream = partial(Stream, agent, self._features, dtype=dtype)
        silence = None if silence is None else str(silence)
        unlimited = agent.model_.step_limit is None
        self._live = LiveSteps(parser, agent.model_.horizon, end, silence, self._report, unlimited)
        self._slots = Slots(self._new_stream, len(label_names))
        self._drift = DriftWatch(ranges, self._features, parser.schema)
        if resume is not None:
            self._resume(Path(resume).expanduser())

    @property
    def ids(self) -> list[str]:
        """Those with a label that is still open."""
        return list(self._live.tracks.open)

    @property
    def skipped(self) -> int:
        """How many rows were faulty, late or repeated, since this monitor was made or resumed."""
        return self._live.skipped

    def update(self, rows: Any) -> pd.DataFrame:
        """Read more rows of any series: a table with the training table's columns, or one row as a dict."""
        rows = pd.DataFrame([dict(rows)]) if isinstance(rows, Mapping | pd.Series) else as_pandas(rows)
        if not is_pandas(rows, "DataFrame"):
            raise ValueError(f"A monitor takes a table with named columns, or a dict; got {type(rows).__name__}.")
        if rows.empty:
            return self._frame([])
        (sheet,) = open_table(rows, layout_of(self.parser.schema)).sheets
        return self._frame(self.read(sheet))

    def end(self, ids: Any = None) -> pd.DataFrame:
        """One id, several or by default all have ended: decide their open labels on what has been read."""
        if ids is None:
            ids = [*self._live.tracks.open, *self._live.tracks.decided]
        elif isinstance(ids, str) or not isinstance(ids, Iterable):
            ids = [ids]
        return self._frame(self._decide(self._live.end([str(name).strip() for name in ids])))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that the rows have changed. If that fails, an earlier file stays as it was."""
        live, totals = self._live.state()
        document = {"model": self._model, "live": live, "drift": sorted(self._drift.named), "bookmark": self.bookmark}
        arrays = {_SLOT_ARRAYS + name: array for name, array in self._slots.state(self._slots_in_use()).items()}
        checkpoints.write(Path(path).expanduser(), document, arrays | {"totals": totals, "probe": self._probe})

    def read(self, sheet: Sheet) -> list[Decided]:
        """`update` for a reader of text, which has its own cells and needs no DataFrame."""
        return self._decide(self._live.add(sheet))

    def skip(self, error: OptionError) -> None:
        """Report and count a row that its reader could not even split."""
        self._live.skip(error)

    def close(self) -> list[Decided]:
        """No more rows will come, though the series have not ended. A last bin is read if it is the horizon's."""
        return self._decide(self._live.close())

    def undecided(self) -> Iterator[Undecided]:
        for track in self._live.tracks.open.values():
            series = track.series
            if self._exclusive:
                yield Undecided(track.id if series is None else series.name, NO_CLASS)
                continue
            has_steps = series is not None and series.slot != NO_SLOT
            for label, name in enumerate(self._label_names):
                if series is None or not has_steps or self._slots.open_labels[series.slot, label]:
                    yield Undecided(track.id if series is None else series.name, name)

    def last_notes(self) -> list[str]:
        """What only the end of the input can tell."""
        return self.parser.last_notes() + self._drift.last_notes()

    def _decide(self, steps: Steps) -> list[Decided]:
        made: Ordered = []
        for members in _rounds(steps.series):
            members = [step for step in members if not steps.series[step].decided]
            if members:
                series = [steps.series[step] for step in members]
                for each in series:
                    if each.slot == NO_SLOT:
                        each.slot = self._slots.take()
                decisions = self._slots.stream.update(steps.readings[members], [each.slot for each in series])
                made += self._pass_on(series, decisions, [steps.times[step] for step in members], members)

        # An end comes between the steps before it and the next one.
        ended = {each: n_before - 0.5 for each, n_before in steps.ended if not each.decided}
        if ended:
            decisions = self._slots.stream.finish([each.slot for each in ended])
            made += self._pass_on(list(ended), decisions, [each.time for each in ended], list(ended.values()))
        if steps.series:
            for note in self._drift.add([each.number for each in steps.series], steps.numbers, steps.readings):
                self._report(OptionError(note))
        return [decided for _, decided in sorted(made, key=itemgetter(0))]

    def _pass_on(self, series: list[LiveSeries], decisions: Decisions, times: list[float], order: list[Any]) -> Ordered:
        """The decisions that are new. A series that has no open label left gives its slot back."""
        slots = [each.slot for each in series]
        halted = decisions.halted
        is_new = halted & self._slots.open_labels[slots]
        if not is_new.any():
            return []
        self._slots.open_labels[slots] = ~halted
        if self._exclusive:
            is_new &= decisions.labels == 1
        made = [
            (order[row], Decided.at(series[row].name, self._label_names[label], times[row], decisions, (row, label)))
            for row, label in np.argwhere(is_new).tolist()
        ]
        done = np.flatnonzero(halted.all(axis=1)).tolist()
        if done:
            self._slots.give_back([slots[row] for row in done])
        for row in done:
            series[row].slot = NO_SLOT
            self._live.retire(series[row])
        return made

    def _frame(self, decided: list[Decided]) -> pd.DataFrame:
        columns: dict[str, np.ndarray] = {
            name: np.array([row[position] for row in decided], _COLUMN_TYPES.get(name, float))
            for position, name in enumerate(Decided._fields)
        }
        return pd.DataFrame(columns | {"time": self.parser.times.typed(columns["time"])}, copy=False)

    def _slots_in_use(self) -> list[int]:
        series = (track.series for track in self._live.tracks.open.values())
        return [each.slot for each in series if each is not None and each.slot != NO_SLOT]

    @cached_property
    def _model(self) -> dict[str, Any]:
        """With `_probe`, what tells this classifier from another."""
        schema = self.parser.schema
        return {
            "labels": list(self._label_names),
            "features": list(self._features),
            "steps": [self._agent.model_.horizon, schema.step, schema.origin, schema.average, schema.window],
            "sum": list(schema.sum),
            "dial": float(self._agent.policy_.dial),
        }

    @cached_property
    def _probe(self) -> np.ndarray:
        return checkpoints.probe(self._new_stream, len(self._features), self._ranges)

    def _resume(self, path: Path) -> None:
        document, arrays = checkpoints.read(path)
        with checkpoints.checked(path):
            model = document["model"]
            probe = arrays.pop("probe")
        if model != self._model or not checkpoints.probes_agree(self._probe, probe):
            raise ValueError(f"{path} is the state of another model. Go on with that model, or begin a new state.")
        with checkpoints.checked(path):
            self._live.restore(document["live"], arrays.pop("totals"))
            self._slots.restore(
                self._slots_in_use(), {name.removeprefix(_SLOT_ARRAYS): arrays[name] for name in arrays}
            )
            self._drift.named = set(document["drift"])
            self.bookmark = document["bookmark"]


def _rounds(series: list[LiveSeries]) -> list[list[int]]:
    """The positions of each series' first step, then those of each one's second, and so on."""
    rounds: list[list[int]] = []
    counts: dict[LiveSeries, int] = {}
    for position, each in enumerate(series):
        earlier = counts.get(each, 0)
        counts[each] = earlier + 1
        if earlier == len(rounds):
            rounds.append([])
        rounds[earlier].append(position)
    return rounds
