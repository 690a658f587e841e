"""Built-in experiments. Each module's `run(seeds, workers, out)` writes its files and returns its report."""
