"""The `emc-gym` command. It imports the heavy libraries only once the arguments are known to be good."""

import argparse
import io
import os
import sys
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from emc_experiments.options import BENCHMARK, FITTING, PRICES, READING, SPELLING, add, count, flag, given

if TYPE_CHECKING:
    from emc_gym import Cost

SUITES = ("paper", "algorithms", "early", "chains", "speed", "files")
_FILES = "CSV, TSV, gzip, Parquet or xlsx files, a folder of them, or a .npz or .npy file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="emc-gym", description="Early multi-label classification of time series.")
    parser.add_argument("--version", action="version", version=version("emc-gym"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run, parser=subparser)
        return subparser

    train = command("train", _train, "fit an early classifier on your own files, score it and save it")
    train.add_argument("readings", nargs="+", help=_FILES)
    train.add_argument("--out", type=Path, required=True, metavar="FILE", help="where the model goes")
    train.add_argument("--seed", type=int, default=0, help="fixes the split and the fit (default 0)")
    add(train, "fitting", FITTING | PRICES)
    add(train, "reading", READING)

    predict = command("predict", _predict, "decide new series with a saved model, from files or live from a pipe")
    predict.add_argument("model", type=Path, help="a file that train wrote")
    predict.add_argument("readings", nargs="+", help=f"{_FILES}; or - for standard input")
    predict.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (default: standard output)")
    predict.add_argument("--ongoing", action="store_true", help="the series have not ended, so force no decision")
    add(predict, "reading, where it differs from the training files", SPELLING)

    benchmark = command("benchmark", _benchmark, "fit halting policies and score them on the test split")
    option = benchmark.add_argument
    option("--suite", choices=SUITES, help="run a built-in experiment in place of the options below")
    option("--seeds", type=count, metavar="N", help="run seeds 0 to N-1 (default 1; 5 in a suite)")
    option("--jobs", type=count, metavar="N", help="processes to use (default 1; all cores in a suite)")
    option("--out", type=Path, metavar="DIR", help="where the results go (default: a new folder under results/)")
    add(benchmark, "what to run", BENCHMARK | PRICES)
    add(benchmark, "reading your own files", READING)
    return parser


def _cost(options: argparse.Namespace) -> "Cost":
    from emc_gym import Cost

    prices = given(options, PRICES)
    return Cost(**prices | {name: each[0] for name, each in prices.items() if name != "delay" and len(each) == 1})


def _check_out(out: Path, inputs: Sequence[Any]) -> None:
    from emc_gym.files import check_writable

    if out.is_file() and any(path and Path(path).exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"--out would replace {out}, which is an input.")
    check_writable(out)


def _train(options: argparse.Namespace) -> None:
    from emc_experiments.train import train

    _check_out(options.out, [*options.readings, options.labels])
    settings = given(options, FITTING) | {"cost": _cost(options)}
    for part in train(options.readings, given(options, READING), options.out, options.seed, **settings):
        print(part, end="\n\n", flush=True)


def _predict(options: argparse.Namespace) -> None:
    out = None if options.out == Path("-") else options.out
    if out is not None:
        if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".tsv", ".json"):
            raise ValueError(f"The decisions are written as CSV, so --out cannot be a {out.suffix} file.")
        _check_out(out, [options.model, *options.readings])

    from emc_experiments.predict import predict

    predict(options.model, options.readings, given(options, SPELLING), options.ongoing, out)


def _benchmark(options: argparse.Namespace) -> None:
    if options.suite and (own := list(given(options, BENCHMARK | PRICES | READING))):
        options.parser.error(f"a suite sets its own {flag(own[0])}; leave out one or the other")
    out = options.out or Path("results", f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}")
    try:
        report = _report(options, out)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"; any finished results are in {out}") from None

    from emc_experiments.results import write_text

    write_text(out / "report.md", report + "\n")
    print(f"{report}\n\nResults are in {out}")


def _report(options: argparse.Namespace, out: Path) -> str:
    if options.suite:
        suite = import_module(f"emc_experiments.suites.{options.suite}")
        return suite.run(seeds=range(options.seeds or 5), workers=options.jobs or -1, out=out)

    from emc_experiments.benchmark import benchmark

    return benchmark(
        dataset=options.dataset or ["evidence"],
        reading=given(options, READING),
        agents=options.agents,
        model=options.model or "lstm",
        cost=_cost(options),
        budgets=list(dict.fromkeys(options.budget or [])),
        seeds=range(options.seeds or 1),
        grouped=not options.ungrouped,
        workers=options.jobs or 1,
        out=out,
    )


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names must survive a redirection on Windows.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        options.run(options)
    except BrokenPipeError:  # The reader has left, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"emc-gym: {' '.join(str(error).splitlines()) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        print(f"emc-gym: interrupted{interruption}", file=sys.stderr)
        return 130
    return 0
