"""The benchmark, its suites and the `emc-gym` command."""
