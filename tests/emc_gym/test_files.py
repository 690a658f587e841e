import os

import pytest

from emc_gym.files import atomic, spreadsheet_text


def test_a_replaced_file_keeps_its_link_and_its_permissions(tmp_path):
    file, link = tmp_path / "private", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    with atomic(link) as scratch:
        scratch.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


def test_a_named_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic(tmp_path / "pipe") as scratch:
        assert scratch.is_fifo()


@pytest.mark.parametrize(("text", "is_formula"), [("=1+1", 1), ("@a", 1), ("-1+a", 1), ("-12", 0), ("007", 0)])
def test_only_what_a_spreadsheet_would_run_is_changed(text, is_formula):
    assert spreadsheet_text(text) == "'" * is_formula + text
