"""Built-in experiments, of two kinds.

- `NAME.toml` is a plan. If `NAME.py` exists, its `report(rows, out)` takes the place of the usual report. It is given
  the results as a DataFrame, writes its figures into the folder `out`, and returns Markdown.
- Without a plan, the module `NAME` does all the work in `run(seeds, workers, out)`, and returns Markdown.

The other modules here are parts of those suites.
"""
