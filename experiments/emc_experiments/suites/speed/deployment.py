"""The default classifier beside the forest baseline on real data, and start-up times."""

import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from emc_agents import EarlyClassifier
from emc_experiments.suites.speed.calls import Call, forest_baseline, live_step
from emc_experiments.suites.timing import duration, time_together
from emc_experiments.tables import markdown_table
from emc_gym import load

_DATA, _BUDGET = ("extrasensory", "har"), 0.6


def report() -> str:
    body, notes = [], []
    with TemporaryDirectory() as folder:
        saved, pickled = Path(folder, "model.emc"), Path(folder, "forest.pickle")
        for name in _DATA:
            try:
                train, val, test = load(name).split(grouped=False)
            except OSError as error:
                notes.append(f"Left out: {name}. {error}")
                continue
            pair = EarlyClassifier(budget=_BUDGET), forest_baseline(_BUDGET)
            fits = time_together(*(partial(each.fit, train, validation=val) for each in pair), rounds=0)
            pair[0].save(saved)
            sizes = saved.stat().st_size, pickled.write_bytes(pickle.dumps(pair[1].agent_.model_))
            body += [
                _line(f"{name}: fit", *fits),
                _line(f"{name}: one live step", *time_together(*(live_step(each, test) for each in pair))),
                _line(
                    f"{name}: `decide`, {len(test)} series", *time_together(*(partial(c.decide, test) for c in pair))
                ),
                [f"{name}: stored size", *(f"{size / 1e6:.1f} MB" for size in sizes), f"{sizes[1] / sizes[0]:.2f}×"],
            ]
        starts = [("`import emc_gym`", "import emc_gym", "`import gymnasium`", "import gymnasium")]
        starts.append(("`emc-gym --help`", "from emc_experiments.cli import main; main(['-h'])", "bare Python", "pass"))
        if saved.exists():
            loading = f"from emc_agents import EarlyClassifier; EarlyClassifier.load({str(saved)!r})"
            unpickling = f"import pickle; pickle.load(open({str(pickled)!r}, 'rb'))"
            starts.append(("Import, and load the last model", loading, "unpickling the forest baseline", unpickling))
        start_up = []
        for what, ours, baseline, theirs in starts:
            line = _line(what, *time_together(_python(ours), _python(theirs), rounds=3))
            start_up.append([*line[:2], baseline, *line[2:]])
    tables = [
        markdown_table(["What", "Defaults", "Forest baseline", "Ratio"], body),
        markdown_table(["Start-up", "Time", "Baseline", "Its time", "Speed"], start_up),
    ]
    return "\n\n".join(tables + notes)


def _line(what: str, ours: float, theirs: float) -> list[str]:
    return [what, duration(ours), duration(theirs), f"{theirs / ours:.2f}×"]


def _python(code: str) -> Call:
    return partial(subprocess.check_output, [sys.executable, "-c", code])
