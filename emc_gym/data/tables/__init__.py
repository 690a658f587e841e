"""Users' tables as series. Importing this package loads pandas, so `emc_gym` does that only when it needs to.

Files, DataFrames and pipes all take one path:

1. `sources` and `text` open a source as a `RawTable` of cells.
2. `parsing` turns those into `ParsedRows` of ids, times and numbers.
3. `timeline` sorts the rows and gives each its step.
4. `cutting` makes `Series` of those steps.

The ways in are `labelled` for training data, `unlabelled` for new series and `live` for rows that keep arriving.
"""
