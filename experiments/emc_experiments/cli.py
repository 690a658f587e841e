"""The `emc-gym` command. It imports the heavy libraries only once the arguments are known to be good."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from emc_experiments.messages import tell
from emc_experiments.options import BENCHMARK, FITTING, LIVE, PRICES, READING, SPELLING, add, count, flag, given, spelt
from emc_experiments.overwriting import STANDARD_STREAM, check_apart

SUITES = (
    "paper",
    "algorithms",
    "coupled",
    "models",
    "early",
    "libraries",
    "specialists",
    "guarantee",
    "alarms",
    "leaderboard",
    "chains",
    "speed",
    "files",
    "monitor",
)
_FILES = "delimited text, gzip, Parquet, xlsx or .ts files, a folder of them, or a .npz or .npy file"
_NOT_CSV = (".xlsx", ".xls", ".parquet", ".gz", ".tsv", ".json")
_ALL_CORES = -1

# Exit statuses. The last two are the shell's for SIGINT and SIGPIPE.
_FAILED = 1
_WRONG_ARGUMENT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_WRONG_ARGUMENT, f"{self.prog}: {message} (see {self.prog} --help)\n")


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
    predict.add_argument("--module", metavar="MODULE:CLASS", help="the torch module that train was given as --model")
    predict.add_argument("--ongoing", action="store_true", help="the series have not ended, so force no decision")
    add(predict, "reading, where it differs from the training files", SPELLING)
    add(predict, "live rows", LIVE)

    benchmark = command("benchmark", _benchmark, "fit halting policies and score them on the test split")
    option = benchmark.add_argument
    option("--suite", choices=SUITES, help="run a built-in experiment in place of the options below")
    option("--config", type=Path, metavar="FILE", help="a TOML file of runs, in place of the options below")
    option("--seeds", type=count, metavar="N", help="run seeds 0 to N-1 (default 1, or as a suite or file says)")
    option("--jobs", type=count, metavar="N", help="processes to use (default 1; all cores in a suite)")
    option("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://10.0.0.5:8786")
    option("--out", type=Path, metavar="DIR", help="where results go and resume (default: a folder under results/)")
    add(benchmark, "what to run", BENCHMARK | PRICES)
    add(benchmark, "reading your own files", READING)

    report = command("report", _report, "write a benchmark's results as CSV, Markdown, LaTeX and one HTML page")
    report.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of a benchmark")
    return parser


def _prices(options: argparse.Namespace) -> dict[str, Any]:
    prices = given(options, PRICES)
    for name in ("miss", "false_alarm", "delay"):
        if name in prices and len(prices[name]) == 1:  # One price holds for every label.
            prices[name] = prices[name][0]
    return prices


def _train(options: argparse.Namespace) -> None:
    from emc_experiments.commands.train import train
    from emc_gym import Cost
    from emc_gym.files import check_writable

    check_apart([options.out], [*options.readings, options.labels, options.static])
    check_writable(options.out)
    settings = given(options, FITTING) | {"cost": Cost(**_prices(options))}
    for part in train(options.readings, given(options, READING), options.out, options.seed, **settings):
        try:
            print(part, end="\n\n", flush=True)
        except BrokenPipeError:  # Nobody reads the report any more, but the model is still wanted.
            _discard_output()


def _predict(options: argparse.Namespace) -> None:
    out = None if options.out == Path(STANDARD_STREAM) else options.out
    if out is None and sys.stdout is None:
        raise ValueError("Standard output is closed, so the decisions have nowhere to go. Give --out.")
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise ValueError(f"The decisions are written as CSV, so --out cannot be a {out.suffix} file.")

    from emc_experiments.commands.predict import predict

    reading = given(options, SPELLING)
    predict(options.model, options.readings, reading, given(options, LIVE), options.ongoing, out, options.module)


def _benchmark(options: argparse.Namespace) -> None:
    own = list(given(options, BENCHMARK | PRICES | READING))
    if options.suite and options.config:
        own.append("config")
    if own and (options.suite or options.config):
        kind = "suite" if options.suite else "file"
        options.parser.error(f"a {kind} sets its own {flag(own[0])}; leave out one or the other")
    if options.jobs and options.scheduler:
        options.parser.error("the cluster's workers take the place of --jobs; leave out one or the other")

    from emc_experiments.benchmark import plan, running

    if options.suite:
        running.run_suite(options.suite, options.seeds, options.out, options.jobs or _ALL_CORES, options.scheduler)
    else:
        runs = plan.read_plan(options.config) if options.config else [_run_of_flags(options)]
        running.run_plan(runs, options.seeds, options.out, options.jobs or 1, options.scheduler)


def _run_of_flags(options: argparse.Namespace) -> dict[str, Any]:
    given_sources = options.dataset or ["evidence"]
    if len(given_sources) == 1 and not Path(given_sources[0]).expanduser().exists():
        sources = [[name.strip()] for name in given_sources[0].split(",")]  # Names of several data sets.
    else:
        sources = [given_sources]  # The files of one.
    run = {
        "agents": options.agents,
        "models": options.model,
        "budgets": options.budget,
        "costs": [_prices(options)],
        "datasets": [{"source": source} | given(options, READING) for source in sources],
    }
    return {key: value for key, value in run.items() if value} | {"grouped": not options.ungrouped}


def _report(options: argparse.Namespace) -> None:
    from emc_experiments.report import write_report

    print(f"{write_report(options.folder)}\n\nThe page is {options.folder / 'report.html'}")


def _discard_output() -> None:
    """Its reader has left, as `head` does. Python would fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # For agents and models that are given as my_module:MyClass.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names must survive a redirection on Windows.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        options.run(options)
    except BrokenPipeError:
        _discard_output()
        return _BROKEN_PIPE
    except (ValueError, OSError, ImportError, MemoryError) as error:
        tell(spelt(error) or "out of memory")  # A MemoryError has no message.
        return _FAILED
    except KeyboardInterrupt as interruption:
        tell(f"interrupted{interruption}")
        return _INTERRUPTED
    return 0
