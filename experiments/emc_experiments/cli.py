"""The `emc-gym` command. It imports the heavy libraries only once the arguments are known to be good."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from emc_experiments.messages import tell
from emc_experiments.options import (
    ALL_CORES,
    BENCHMARK,
    EVENTS,
    FITTING,
    GOALS,
    LABELS,
    LIVE,
    PRICES,
    READING,
    SPELLING,
    Options,
    add,
    cores,
    count,
    flag,
    given,
    spelt,
)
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
_FOR_EACH_LABEL = ("miss", "false_alarm", "delay", "recall", "false_alarm_rate")
_PAGE: dict[str, Any] = {"type": Path, "metavar": "FILE", "help": "also write the scores and curves as one HTML page"}
_DIFFERENCES = "reading, where it differs from the training files"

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

    def command_on_model(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        subparser = command(name, run, summary)
        subparser.add_argument("model", type=Path, help="a file that train wrote")
        subparser.add_argument("--module", metavar="MODULE:CLASS", help="the torch module that train got as --model")
        return subparser

    train = command("train", _train, "fit an early classifier on your own files, score it and save it")
    train.add_argument("readings", nargs="+", help=_FILES)
    train.add_argument("--out", type=Path, required=True, metavar="FILE", help="where the model goes")
    train.add_argument("--seed", type=int, default=0, help="fixes the split and the fit (default 0)")
    train.add_argument("--report", **_PAGE)
    train.add_argument("--jobs", type=cores, default=ALL_CORES, metavar="N", help="threads to use (default: all cores)")
    add(train, "fitting", FITTING | PRICES)
    add(train, "reading", READING)

    predict = command_on_model("predict", _predict, "decide new series, from files or live from a pipe")
    predict.add_argument("readings", nargs="+", help=f"{_FILES}; or - for standard input")
    predict.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (default: standard output)")
    predict.add_argument("--ongoing", action="store_true", help="the series have not ended, so force no decision")
    predict.add_argument("--trace", action="store_true", help="write a row for every step, with its probability")
    add(predict, _DIFFERENCES, SPELLING | EVENTS)
    add(predict, "live rows", LIVE)

    evaluate = command_on_model("evaluate", _evaluate, "score a saved model on labelled files, label by label")
    evaluate.add_argument("readings", nargs="+", help=_FILES)
    evaluate.add_argument("--report", **_PAGE)
    add(evaluate, _DIFFERENCES, SPELLING | LABELS)

    retune = command_on_model("retune", _retune, "move a saved model to another goal, without fitting it again")
    retune.add_argument("readings", nargs="*", help="new labelled files to tune on (default: what train recorded)")
    retune.add_argument("--out", type=Path, required=True, metavar="FILE", help="where the new model goes")
    add(retune, "the goal", GOALS | PRICES)
    add(retune, _DIFFERENCES, SPELLING | LABELS)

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


def _settings(options: argparse.Namespace, wanted: Options) -> dict[str, Any]:
    settings = given(options, wanted)
    for name in _FOR_EACH_LABEL:
        if name in settings and len(settings[name]) == 1:  # One value holds for every label.
            settings[name] = settings[name][0]
    return settings


def _check_outputs(outputs: Sequence[Path | None], options: argparse.Namespace, model: Path | None = None) -> None:
    from emc_gym.files import check_writable

    files = [file for file in outputs if file is not None]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError(f"--out and --report would both write {files[0]}.")
    check_apart([*files, STANDARD_STREAM], [model, *options.readings, options.labels, options.static])
    for file in files:
        check_writable(file)


def _print_parts(parts: Iterable[str]) -> None:
    for part in parts:
        try:
            print(part, end="\n\n", flush=True)
        except BrokenPipeError:  # Nobody reads the report any more, but the files are still wanted.
            _discard_output()


def _train(options: argparse.Namespace) -> None:
    from emc_experiments.commands.train import train
    from emc_gym import Cost

    _check_outputs([options.out, options.report], options)
    settings = _settings(options, FITTING) | {"n_jobs": options.jobs}
    if prices := _settings(options, PRICES):  # Without any, the classifier sets its own for rare labels.
        settings["cost"] = Cost(**prices)
    reading = given(options, READING)
    _print_parts(train(options.readings, reading, options.out, options.report, options.seed, **settings))


def _evaluate(options: argparse.Namespace) -> None:
    _check_outputs([options.report], options, options.model)

    from emc_experiments.commands.scoring import evaluate

    reading = given(options, SPELLING | LABELS)
    _print_parts(evaluate(options.model, options.readings, reading, options.report, options.module))


def _retune(options: argparse.Namespace) -> None:
    goal = _settings(options, GOALS)
    prices = _settings(options, PRICES)
    reading = given(options, SPELLING | LABELS)
    if not goal and not prices:
        options.parser.error(f"give a goal: {', '.join(map(flag, GOALS))} or a price such as --miss")
    if reading and not options.readings:
        options.parser.error(f"{flag(next(iter(reading)))} describes labelled files, but none is given")
    _check_outputs([options.out], options, options.model)

    from emc_experiments.commands.retune import retune

    _print_parts(retune(options.model, options.readings, reading, goal, prices, options.out, options.module))


def _predict(options: argparse.Namespace) -> None:
    out = None if options.out == Path(STANDARD_STREAM) else options.out
    if out is None and sys.stdout is None:
        raise ValueError("Standard output is closed, so the decisions have nowhere to go. Give --out.")
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise ValueError(f"The decisions are written as CSV, so --out cannot be a {out.suffix} file.")

    from emc_experiments.commands.predict import predict

    reading = given(options, SPELLING | EVENTS)
    live = given(options, LIVE)
    predict(options.model, options.readings, reading, live, options.ongoing, out, options.module, options.trace)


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
        running.run_suite(options.suite, options.seeds, options.out, options.jobs or ALL_CORES, options.scheduler)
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
        "costs": [_settings(options, PRICES)],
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
