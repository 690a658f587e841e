"""Frozen models that score running features of the series so far: the default, forests, chains and scikit-learn's."""
