"""What the command says on standard error."""

import sys


def tell(text: str) -> None:
    if sys.stderr is not None:  # If it is closed, `print` would write among the decisions instead.
        print(f"emc-gym: {text}", file=sys.stderr)


def note(text: str) -> None:
    tell(f"note: {text}")
