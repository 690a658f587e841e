"""The `emc-gym` command. It imports the heavy libraries only once the arguments are known to be good."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

SUITES = ("paper", "algorithms", "early", "chains", "speed")
_RUN_OPTIONS = ("dataset", "agents", "model", "budget", "miss", "false_alarm", "delay", "ungrouped")


def _listed(convert: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def comma_separated(text: str) -> list[Any]:
        return [convert(item.strip()) for item in text.split(",")]

    comma_separated.__name__ = "comma-separated"  # argparse names the type in its message.
    return comma_separated


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, got {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="emc-gym", description="Early multi-label classification of time series.")
    parser.add_argument("--version", action="version", version=version("emc-gym"))
    summary = "fit halting policies and score them on the test split"
    add = (
        parser.add_subparsers(dest="command", required=True)
        .add_parser("benchmark", help=summary, description=summary)
        .add_argument
    )
    add("--dataset", help="evidence (default), cascade, har, extrasensory, icu, or a .npz file")
    add(
        "--agents",
        type=_listed(str),
        help="default: fixed,threshold,threshold-per-label,rhc,ppo and, if known, optimal",
    )
    add("--model", help="for agents that take one: lstm (default), lstm-untrained or, on a generated task, bayes")
    add("--budget", type=_listed(float), help="the mean earliness wanted, such as 0.2,0.4; replaces --delay")
    add("--miss", type=_listed(float), help="the price of a missed label: one, or one per label (default 1)")
    add("--false-alarm", type=_listed(float), help="the price of a false alarm, likewise (default 1)")
    add("--delay", type=float, help="the price of reading a whole series (default 0.3)")
    add(
        "--ungrouped",
        action="store_true",
        default=None,
        help="let a group's series fall on both sides of the split",
    )
    add("--suite", choices=SUITES, help="run a built-in experiment in place of the options above")
    add("--seeds", type=_count, metavar="N", help="run seeds 0 to N-1 (default 1; 5 in a suite)")
    add("--jobs", type=_count, metavar="N", help="processes to use (default 1; all cores in a suite)")
    add("--out", type=Path, metavar="DIR", help="where the results go (default: a new folder under results/)")
    return parser


def _benchmark(options: argparse.Namespace, out: Path) -> str:
    if options.suite:
        suite = import_module(f"emc_experiments.suites.{options.suite}")
        return suite.run(seeds=range(options.seeds or 5), workers=options.jobs or -1, out=out)

    from emc_experiments.benchmark import benchmark
    from emc_gym import Cost

    prices: dict[str, Any] = {} if options.delay is None else {"delay": options.delay}
    for name in ("miss", "false_alarm"):
        if given := getattr(options, name):
            prices[name] = given if len(given) > 1 else given[0]
    return benchmark(
        dataset=options.dataset or "evidence",
        agents=options.agents,
        model=options.model or "lstm",
        cost=Cost(**prices),
        budgets=list(dict.fromkeys(options.budget or [])),
        seeds=range(options.seeds or 1),
        grouped=not options.ungrouped,
        workers=options.jobs or 1,
        out=out,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.suite and (given := [name for name in _RUN_OPTIONS if getattr(options, name) is not None]):
        parser.error(f"a suite sets its own --{given[0].replace('_', '-')}; leave out one or the other")
    out = options.out or Path("results", f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}")
    try:
        report = _benchmark(options, out)
        from emc_experiments.results import write_text

        write_text(out / "report.md", report + "\n")
    except (ValueError, OSError, ImportError) as error:
        print(f"emc-gym: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"emc-gym: interrupted; any finished results are in {out}", file=sys.stderr)
        return 130
    print(f"{report}\n\nResults are in {out}")
    return 0
