"""The examples in the README and the docs run, and print what they say."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emc_experiments.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# A comment after a print is its output, unless it is a sentence.
STATED_OUTPUT = re.compile(r"^print\(.*\)  # (.*[^.\n])$", re.MULTILINE)


def blocks(language):
    return [
        pytest.param(code, id=f"{name}-{number}")
        for name, text in PAGES.items()
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_an_example_prints_what_it_says(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})
    printed = capsys.readouterr().out
    assert printed
    assert "nan" not in re.findall(r"\w+", printed)
    assert set(STATED_OUTPUT.findall(code)) <= set(printed.splitlines())


def commands(code):
    return [shlex.split(line, comments=True) for line in re.findall(r"\bemc-gym (.*)", code.replace("\\\n", ""))]


@pytest.mark.parametrize("code", [block for block in blocks("sh") if commands(block.values[0])])
def test_the_options_of_every_command_exist(code, capsys):
    for command, *arguments in commands(code):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        offered = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
        assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= offered


def test_the_readmes_commands_decide_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    outcomes = pd.DataFrame({"id": range(30), "fever": np.arange(30) % 2})
    readings = outcomes.merge(pd.DataFrame({"time": range(5)}), how="cross")
    readings["temp"] = 37 + 3 * readings.pop("fever") + rng.normal(0, 0.1, len(readings))
    outcomes.to_csv("outcomes.csv", index=False)
    for name in ("readings.csv", "new.csv"):
        readings.to_csv(name, index=False)
    train, predict, _ = commands(re.findall(r"```sh\n(emc-gym train.*?)```", PAGES["README.md"], re.DOTALL)[0])
    assert (main(train), main(predict)) == (0, 0)
    decisions = pd.read_csv("decisions.csv")
    assert (decisions["decision"].tolist(), set(decisions["step"])) == (outcomes["fever"].tolist(), {1})


def test_links_lead_to_pages_and_headings():
    def anchors(text):
        return {
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M)
        }

    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            page = folder / (target or name)
            assert page.exists(), (name, target)
            assert not anchor or anchor in anchors(page.read_text(encoding="utf-8")), (name, target, anchor)
