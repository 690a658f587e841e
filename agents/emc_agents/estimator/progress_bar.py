"""Shows how far a fit is."""

from collections.abc import Iterator
from contextlib import contextmanager

from emc_gym import Dataset
from emc_gym.progress import Progress, no_progress

_LONG_FIT = 2_000_000  # Readings times variables. Fewer take a few seconds at most.


@contextmanager
def progress_bar(wanted: bool | None, train: Dataset) -> Iterator[Progress]:
    """On standard error. If `wanted` is None: for a long fit, where that is a terminal or a notebook."""
    from rich import progress  # Deciding does not need it.
    from rich.console import Console

    console = Console(stderr=True)
    if wanted is None:
        wanted = (console.is_terminal or console.is_jupyter) and train.lengths.sum() * train.n_features >= _LONG_FIT
    if not wanted:
        yield no_progress
        return
    columns = "Fitting", progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda share: bar.update(task, completed=share)
