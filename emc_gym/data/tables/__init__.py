"""Users' tables as series. Importing this package loads pandas, so `emc_gym` does that only when it needs to.

Files, DataFrames and pipes all take one path:

1. `sources` opens a source as a `RawTable` of cells, and `pipes` does so for rows that keep arriving.
2. `parsing` turns those into `ParsedRows` of ids, times and numbers.
3. Each row gets its step: from `timeline` and `cutting` in a whole table, and from `live` as it arrives.
4. `totals` makes each step's readings from its rows.

Labels take a path beside it: `outcomes` reads what the tables say, `marks` puts events on the timeline, and
`labelling` gives each series its labels and onsets.

The ways in are `labelled` for training data, `unlabelled` for new series and `live` for rows that keep arriving.
"""
