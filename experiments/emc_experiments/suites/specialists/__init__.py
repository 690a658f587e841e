"""`EarlyClassifier`'s defaults beside the tool that an expert would pick for each kind of data, in one run."""

from collections.abc import Sequence
from pathlib import Path

from emc_experiments.output import write_text
from emc_experiments.suites.specialists import archive, budgeted, scale, speed, waveforms
from emc_experiments.suites.specialists.settings import SCALE_SHAPES, SPEED_SERIES, Settings
from emc_experiments.suites.timing import Timer, time_together

_REPORTS = {
    "archive": archive.report,
    "waveforms": waveforms.report,
    "budgeted": budgeted.report,
    "speed": speed.report,
    "scale": scale.report,
}
PARTS = tuple(_REPORTS)


def run(
    seeds: Sequence[int],
    workers: int,
    out: Path,
    *,
    parts: Sequence[str] = PARTS,
    datasets: Sequence[str] | None = None,
    speed_series: int = SPEED_SERIES,
    scale_shapes: Sequence[tuple[int, int, int]] = SCALE_SHAPES,
    timer: Timer = time_together,
) -> str:
    """Scores are kept in `out/ours` and `out/peer`, and reused until they are deleted. Timings are always taken anew.

    Args:
        parts: Some of `PARTS`. Each writes its Markdown to `out/PART.md` as soon as it ends.
        datasets: The names of the only sets to use, such as `["har", "GunPoint"]`.
        speed_series: The number of series on which `decide` is timed.
        scale_shapes: The `(N, T, M)` of each generated set.
        timer: What times the calls that decide.
    """
    if not set(parts) <= set(PARTS):
        raise ValueError(f"parts must be a list of some of: {', '.join(PARTS)}. Got {parts!r}.")
    settings = Settings(seeds, workers, Path(out), datasets, speed_series, scale_shapes, timer)
    sections = []
    for part in parts:
        sections.append(_REPORTS[part](settings))
        write_text(settings.out / f"{part}.md", sections[-1] + "\n")
    return "\n\n".join(sections)
