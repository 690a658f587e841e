"""The library speaks to Python users. The command's spelling of the same messages is tested with the command."""

import pickle
import re
from pathlib import Path

import pandas as pd
import pytest

import emc_gym


def test_the_library_names_no_command_line_flag():
    files = list(Path(emc_gym.__file__).parent.rglob("*.py"))
    lines = [f"{file.name}: {line}" for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    assert len(files) > 20
    assert [line for line in lines if re.search(r"(?<![\w-])--[a-z]|\bstdin\b", line)] == []


def test_a_message_keeps_its_options_on_the_way_from_another_process():
    with pytest.raises(ValueError, match="Name yours with time=") as raised:
        emc_gym.load(pd.DataFrame({"id": [1], "x": [1], "label": [1]}))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert copy.message(lambda option: option.name.upper()).endswith("'label'. Name yours with TIME.")
