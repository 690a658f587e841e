"""Users' tables as series. Importing this package loads pandas, so `emc_gym` does that only when it needs to.

A source becomes a `Table` of cells, a `Parser` turns that into `Rows` of numbers, a `Timeline` gives each its step,
and a `Cut` of that gives the `Steps` of series. Files, DataFrames and pipes all take this one path.
"""
