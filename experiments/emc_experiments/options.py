"""The options of the `emc-gym` command. Nothing heavy is imported here, so that help comes at once."""

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emc_gym.data.errors import Option

Options = dict[str, Any]
ALL_CORES = -1


def listed(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def comma_separated(text: str) -> list[Any]:
        return [convert(item.strip()) for item in text.split(",")]

    comma_separated.__name__ = "comma-separated"  # argparse names the type in its message.
    return comma_separated


def cores(text: str) -> int:
    return ALL_CORES if text == str(ALL_CORES) else count(text)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, got {text!r}")
    return int(text)


_COLUMN = {"metavar": "COLUMN"}
_NUMBER = {"type": count, "metavar": "N"}
_NAMES = {"type": listed(str), "action": "extend", "metavar": "A,B"}
_SHARES = {"type": listed(float), "metavar": "SHARE"}
_FLAG = {"action": "store_true", "default": None}

# How a file is written. A model remembers these, and `predict` can replace them.
SPELLING: Options = {
    "id": _COLUMN | {"help": "names each series (default: id, or else each file's name)"},
    "time": _COLUMN | {"help": "numbers, dates, or durations such as 47:30 (default: time)"},
    "variable": _COLUMN | {"help": "in an event log, what was measured (default: variable or parameter)"},
    "value": _COLUMN | {"help": "in an event log, the reading (default: value)"},
    "missing": _NAMES | {"help": "values that mean not measured, such as -1, besides blank, NA and NaN"},
    "decimal": {"choices": (".", ","), "metavar": "MARK", "help": ". or , for numbers such as 1,234"},
    "dates": {"choices": ("day-first", "month-first", "year-first"), "help": "for dates such as 01/02/2024"},
    "axes": {"choices": ("NTM", "NMT"), "help": "of .npy and .npz arrays; NMT is aeon's order (default: NTM)"},
    "encoding": {"metavar": "NAME", "help": "of text files, such as cp1252 or utf-16 (default: utf-8)"},
    "columns": _NAMES
    | {"help": "the names of the first columns, if there is no header; the rest are column3 and so on"},
    "static": {"metavar": "FILE", "help": "a table of static variables, such as age, with a row for each id"},
}
# Where the labels are. A model remembers these too, except the file and the groups.
LABELS: Options = {
    "labels": {
        "metavar": "FILE",
        "help": "a table with a row for each id or dated event; or .npy beside .npy readings",
    },
    "label_columns": _NAMES | {"help": "* is a wildcard (default: all of --labels, or else label and label:*)"},
    "blank_is_no": _FLAG | {"help": "read a blank label as no, not as unknown"},
    "onset": {
        "metavar": "WHEN",
        "help": "when events happen: at each recording's last-row, at the time in this column, at a change of the "
        "label, or none (default: a change, or the time column of --labels)",
    },
    "group": _COLUMN | {"help": "such as the subject, whose series stay on one side of every split"},
}
_SHAPE: Options = {
    "variables": _NAMES | {"help": "the only variables to read; * is a wildcard"},
    "ignore": _NAMES | {"help": "columns or events that are not variables; * is a wildcard"},
    "categorical": _NAMES | {"help": "variables to read as categories, even if they are numbers or have many values"},
    "static_columns": _NAMES | {"help": "the static variables, in --static, --labels or the readings"},
    "sum": _NAMES | {"help": "variables that are added up in each step, not averaged"},
    "step": {"help": "average over bins of time, such as 1h or 15min; an event log needs it"},
    "origin": {"help": "bins begin at each id's first row (first), at time 0 (zero), or at the time in this column"},
    "average": _NUMBER | {"help": "average every N rows into a step"},
    "window": _NUMBER | {"help": "cut each recording into series of N steps"},
    "horizon": _NUMBER | {"help": "decide everything by step N (default: the longest training series)"},
    "lead": _NUMBER | {"help": "foresee each event N steps ahead (default: a quarter of the median onset)"},
    "split": {"choices": ("random", "time"), "help": "time: hold out the latest series (default for one recording)"},
}
READING: Options = SPELLING | LABELS | _SHAPE
EVENTS: Options = {
    "labels": {"metavar": "FILE", "help": "a table of dated events, after each of which a recording starts afresh"},
}
LIVE: Options = {
    "state": {"type": Path, "metavar": "FILE", "help": "save the open series here as they go, and resume from it"},
    "end": {"metavar": "NAME", "help": "the column, or the event, that marks a series' last row"},
    "silence": {"metavar": "TIME", "help": "end a series that has had no row for this long, such as 6h"},
}
PRICES: Options = {
    "miss": {"type": listed(float), "help": "the price of a missed label: one, or one per label (default 1)"},
    "false_alarm": {"type": listed(float), "help": "the price of a false alarm, likewise (default 1)"},
    "delay": {"type": listed(float), "help": "the price of reading a whole series, likewise (default 0.3)"},
    "shared_delay": {"type": float, "help": "a further price, paid while any label is open (default 0)"},
    "loss": {"choices": ("hamming", "subset"), "help": "subset: a series is wrong if any label is (default hamming)"},
}
GOALS: Options = {
    "budget": {"type": float, "help": "the share of the readings to read, such as 0.2; replaces --delay"},
    "max_accuracy_loss": {"type": float, "metavar": "SHARE", "help": "stop as early as certifiably loses no more"},
    "confidence": {"type": float, "help": "of that promise (default 0.9)"},
    "recall": _SHARES | {"help": "the share of the positives to catch: one, or one per label"},
    "false_alarm_rate": _SHARES | {"help": "the share of the negatives that may get a yes, likewise"},
}
FITTING: Options = GOALS | {
    "agent": {"help": "the stopping rule, such as threshold or rhc (default: auto)"},
    "model": {"help": "for agents that take one: ensemble (default), forest, lstm, gru, or my_module:Net"},
}
BENCHMARK: Options = {
    "dataset": {
        "nargs": "+",
        "help": "evidence (default), cascade, cue, shared, chain, har, extrasensory, icu, sepsis or my_module:MyTask, "
        "several of these with commas, or your own files",
    },
    "agents": {
        "type": listed(str),
        "help": "default: fixed,threshold,threshold-per-label,rhc,ppo and, if known, optimal; or my_module:MyAgent",
    },
    "model": {"type": listed(str), "help": "for agents that take one, such as lstm,my_module:Net (default: their own)"},
    "budget": {"type": listed(float), "help": "the mean earliness wanted, such as 0.2,0.4; replaces --delay"},
    "ungrouped": _FLAG | {"help": "let a group's series fall on both sides of the split"},
}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def as_flag(option: "Option") -> str:
    """An option in a message of the library, as it is typed in a shell. A keyword that has no flag stays as it is."""
    if option.name not in READING | LIVE:
        return str(option)
    if option.value is None:
        return flag(option.name)
    return f"{flag(option.name)} {shlex.quote(str(option.value))}"


def spelt(error: Exception) -> str:
    """Its message on one line, with flags in place of the library's keywords."""
    from emc_gym.data.errors import OptionError

    text = error.message(as_flag) if isinstance(error, OptionError) else str(error)
    return " ".join(text.splitlines())


def add(parser: argparse.ArgumentParser, title: str, options: Options) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument(flag(name), **settings)


def given(parsed: argparse.Namespace, options: Options) -> dict[str, Any]:
    """Those of the `options` that the user gave, with their values."""
    return {name: getattr(parsed, name) for name in options if getattr(parsed, name) is not None}
