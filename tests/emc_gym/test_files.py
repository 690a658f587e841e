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
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with atomic(tmp_path / "pipe") as scratch:
            scratch.write_text("new")
        assert (reader.read(), (tmp_path / "pipe").is_fifo()) == ("new", True)


def test_a_file_that_is_named_by_its_open_descriptor_is_added_to(tmp_path):
    log, link = tmp_path / "log", tmp_path / "stdout"
    log.write_text("earlier ")
    with log.open("a") as opened:
        link.symlink_to(f"/dev/fd/{opened.fileno()}")
        with atomic(link) as scratch:
            scratch.write_text("new")
    assert log.read_text() == "earlier new"


def test_a_new_file_is_made_in_its_own_folder_so_that_it_has_the_usual_permissions(tmp_path):
    with atomic(tmp_path / "new") as scratch:
        assert scratch.parent == tmp_path
    (tmp_path / "usual").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "usual"]


@pytest.mark.parametrize(("text", "is_formula"), [("=1+1", 1), ("@a", 1), ("-1+a", 1), ("-12", 0), ("007", 0)])
def test_only_what_a_spreadsheet_would_run_is_changed(text, is_formula):
    assert spreadsheet_text(text) == "'" * is_formula + text


def test_a_file_being_written_is_not_taken_for_one_of_its_kind(tmp_path):
    with atomic(tmp_path / "rows.json") as scratch:
        scratch.write_text("{}")
        assert not list(tmp_path.glob("*.json"))
    assert [path.name for path in tmp_path.iterdir()] == ["rows.json"]
