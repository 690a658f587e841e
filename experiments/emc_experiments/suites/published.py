"""The means in Tables 2 and 3 of Hartvigsen, Sen, Kong and Rundensteiner (KDD 2020), in hundredths."""

from emc_gym.metrics import PAPER_METRIC_TITLES

METHODS = {
    "lstm-bd": "LSTM-BD",
    "e-lstm": "E-LSTM",
    "lstm-cc": "LSTM-CC",
    "earliest": "EARLIEST",
    "rhc": "RHC",
}
BUDGETS = (0.2, 0.4, 0.6)

# A line for each budget; a group for each metric, in the order of PAPER_METRIC_TITLES; a number for each method.
_TABLES = {
    "har": """
        88 85 90 92 92 | 86 85 88 91 91 | 86 84 88 91 91 | 18 21 17 13 13 | 62 57 66 74 72 | 62 57 65 74 71
        91 89 92 94 94 | 90 90 92 92 93 | 91 89 92 93 94 | 17 17 15 10 10 | 65 67 72 79 81 | 63 68 72 79 81
        92 93 93 94 95 | 92 94 93 93 95 | 90 94 93 94 95 | 13 13 13 10 08 | 74 77 75 80 83 | 74 78 74 80 83
    """,
    "extrasensory": """
        71 71 74 71 78 | 70 69 72 71 68 | 60 62 63 63 68 | 31 32 31 31 27 | 58 55 58 58 61 | 48 47 46 47 46
        74 73 77 74 79 | 73 71 75 74 78 | 66 64 68 67 70 | 32 32 29 27 26 | 56 59 60 60 62 | 47 52 48 53 48
        76 75 78 77 79 | 76 73 77 76 78 | 71 67 70 69 70 | 28 32 28 28 26 | 61 63 62 62 62 | 53 56 53 55 47
    """,
}

PUBLISHED = {
    (dataset, budget, metric, method): int(value) / 100
    for dataset, table in _TABLES.items()
    for budget, line in zip(BUDGETS, table.strip().splitlines(), strict=True)
    for metric, group in zip(PAPER_METRIC_TITLES, line.split("|"), strict=True)
    for method, value in zip(METHODS, group.split(), strict=True)
}
