"""The default classifier beside the forest baseline on real data, and start-up times."""

import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from emc_agents import EarlyClassifier
from emc_experiments.suites.speed.calls import forest_baseline, live_step
from emc_experiments.suites.speed.workload import Workload
from emc_experiments.suites.timing import Call, Comparison, Timer, comparison_table
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, load

_BUDGET = 0.6
_BASELINE = "forest baseline"
_START_UP_ROUNDS = 3


def report(workload: Workload) -> str:
    comparisons: list[Comparison] = []
    sizes = []
    notes = []
    with TemporaryDirectory() as folder:
        saved = Path(folder, "model.emc")
        pickled = Path(folder, "forest.pickle")
        for name in workload.datasets:
            try:
                data = load(name)
            except OSError as error:
                notes.append(f"Left out: {name}. {error}")
                continue
            ours = EarlyClassifier(budget=_BUDGET)
            forest = forest_baseline(_BUDGET)
            comparisons += _fit_and_decide(name, data, ours, forest, workload.timer)
            ours.save(saved)
            pickled.write_bytes(pickle.dumps(forest.agent_.model_))
            sizes.append(_size_line(name, saved.stat().st_size, pickled.stat().st_size))
        comparisons += _start_up(workload.timer)
        if saved.exists():
            comparisons.append(_loading(saved, pickled, workload.timer))
    size_table = markdown_table(["Stored size", "Defaults", "Forest baseline", "Ratio"], sizes)
    return "\n\n".join([comparison_table(comparisons), size_table, *notes])


def _fit_and_decide(
    name: str, data: Dataset, ours: EarlyClassifier, forest: EarlyClassifier, timer: Timer
) -> Iterator[Comparison]:
    train, val, test = data.split(grouped=False)
    seconds = timer(partial(ours.fit, train, validation=val), partial(forest.fit, train, validation=val), rounds=0)
    yield Comparison(f"{name}: fit", _BASELINE, *seconds)

    seconds = timer(live_step(ours, test), live_step(forest, test))
    yield Comparison(f"{name}: one live step", _BASELINE, *seconds)

    seconds = timer(partial(ours.decide, test), partial(forest.decide, test))
    yield Comparison(f"{name}: `decide`, {len(test)} series", _BASELINE, *seconds)


def _size_line(name: str, ours: int, theirs: int) -> list[str]:
    return [name, f"{ours / 1e6:.1f} MB", f"{theirs / 1e6:.1f} MB", f"{theirs / ours:.2f}×"]


def _start_up(timer: Timer) -> Iterator[Comparison]:
    seconds = timer(_python("import emc_gym"), _python("import gymnasium"), rounds=_START_UP_ROUNDS)
    yield Comparison("`import emc_gym`", "`import gymnasium`", *seconds)

    show_help = _python("from emc_experiments.cli import main; main(['-h'])")
    yield Comparison("`emc-gym --help`", "bare Python", *timer(show_help, _python("pass"), rounds=_START_UP_ROUNDS))


def _loading(saved: Path, pickled: Path, timer: Timer) -> Comparison:
    ours = _python(f"from emc_agents import EarlyClassifier; EarlyClassifier.load({str(saved)!r})")
    theirs = _python(f"import pickle; pickle.load(open({str(pickled)!r}, 'rb'))")
    seconds = timer(ours, theirs, rounds=_START_UP_ROUNDS)
    return Comparison("Import, and load the last model", f"unpickling the {_BASELINE}", *seconds)


def _python(code: str) -> Call:
    return partial(subprocess.check_output, [sys.executable, "-c", code])
