"""Files as they are shipped, against what pandas reads from them. Those in cases/ are made up."""

import gzip
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from emc_gym import files, load

CASES = Path(__file__).with_name("cases")
TABLE = "id,time,x,label\n1,1,0.5,1\n1,2,1.5,1\n2,1,2.5,0\n"


def test_nested_folders_name_their_recordings_by_path():
    data = load(CASES / "runs", time="datetime", label_columns="anomaly", window=5)
    assert sorted(set(data.groups)) == ["pumpA/0", "pumpA/1", "pumpB/0", "pumpB/1"]
    expected = pd.read_csv(CASES / "runs/pumpB/0.csv", sep=";")["Current"][5:10]
    np.testing.assert_allclose(data.series(data.ids.tolist().index("pumpB/0#2"))[:, 0], expected, 1e-6)


def test_any_delimited_file_in_a_folder_is_read_and_the_others_are_named(tmp_path):
    contents = {
        "a/p1.psv": "time|x|label\n1|1|0\n",
        "a/p2.dat": "time x label\n1 2 1\n",
        "b/p3": "time;x;label\n1;3;0\n",
        "b/about.txt": "The time is in hours, from admission.\nSee the paper of 2019.\n",
        "b/.hidden/p4.csv": "time,x,label\n1,4,0\n",
        "README.txt": "time,x,label\n1,5,0\n",
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "plot.png").write_bytes(bytes(range(256)) * 50)
    (tmp_path / "a/up").symlink_to(tmp_path)
    data = load(tmp_path)
    assert (data.ids.tolist(), data.readings.ravel().tolist()) == (["p1", "p2", "p3"], [1, 2, 3])
    (entry,) = data.schema.left_out
    assert ("about.txt" in entry, "plot.png" in entry) == (True, True)


def test_text_that_is_separated_by_spaces(tmp_path):
    expected = pd.read_csv(CASES / "spaces.txt", sep=r"\s+")
    (tmp_path / "aligned.txt").write_text("Readings by unit and time, 2024\n\n" + expected.to_string(index=False))
    expected.to_csv(tmp_path / "single.txt", sep=" ", index=False)
    for path in (CASES / "spaces.txt", tmp_path / "aligned.txt", tmp_path / "single.txt"):
        np.testing.assert_allclose(load(path, id="unit").readings, expected[["s1", "s2"]], 1e-6)


@pytest.mark.parametrize("separator", [",", ";", "\t", "  "])
def test_a_file_without_a_header_is_read_once_its_columns_are_named(tmp_path, separator):
    (tmp_path / "r.txt").write_text("1,1,1,0.5,7\n1,2,1,1.5,8\n2,1,0,2.5,9\n".replace(",", separator))
    with pytest.raises(ValueError, match="if it has no header, give columns="):
        load(tmp_path / "r.txt")
    data = load(tmp_path / "r.txt", columns=["id", "time", "label"])
    assert (data.feature_names, data.readings.tolist()) == (("column4", "column5"), [[0.5, 7], [1.5, 8], [2.5, 9]])


def test_c_mapss_is_read_as_nasa_ships_it(public_data):
    path = public_data / "raw/cmapss_train_FD001.txt.gz"
    if not path.exists():
        pytest.skip("the publishers' raw files are not here")
    data = load(path, columns=["id", "time"], labels=pd.DataFrame({"id": range(1, 101), "failed": 1}))
    np.testing.assert_allclose(data.readings, np.loadtxt(path)[:, 2:], 1e-6)


def test_a_loggers_rows_of_units_are_left_out_and_named():
    data = load(sorted(CASES.glob("logger_?.dat")), time="TIMESTAMP", label_columns="Frost", window=4)
    expected = pd.read_csv(CASES / "logger_a.dat", skiprows=[0, 2, 3])
    np.testing.assert_allclose(data.X[:2].reshape(8, 2), expected[["RECORD", "AirT"]], 1e-6)
    assert data.schema.left_out == ("4 rows (units)",)


def test_the_uea_archives_format():
    data = load(CASES / "archive.ts")
    lines = [line.split(":") for line in (CASES / "archive.ts").read_text().partition("@data\n")[2].split()]
    expected = [[list(map(float, part.split(","))) for part in parts[:-1]] for parts in lines]
    np.testing.assert_allclose(data.X.swapaxes(1, 2), expected, 1e-6)
    assert [data.label_names[label] for label in data.Y.argmax(1)] == [f"{parts[-1]}" for parts in lines]


def test_the_ucr_archives_format(tmp_path):
    (tmp_path / "Toy_TRAIN.tsv").write_text("-1\t0.5\tNaN\t1.5\n1.0000000e+00\t2.5\tNaN\tNaN\n1\t3\t4\t5\n")
    data = load(tmp_path / "Toy_TRAIN.tsv")
    assert (data.ids[0], data.lengths.tolist(), data.label_names) == ("Toy_TRAIN/1", [3, 1, 3], ("-1", "1"))
    np.testing.assert_array_equal(data.readings.ravel(), [0.5, np.nan, 1.5, 2.5, 3, 4, 5])
    (tmp_path / "own_train.tsv").write_text(TABLE.replace(",", "\t"))
    assert load(tmp_path / "own_train.tsv").feature_names == ("x",)


@pytest.mark.parametrize(
    ("name", "encoding", "separator"), [("cp1252.csv", "cp1252", ","), ("utf16.txt", "utf-16", "\t")]
)
def test_another_encoding_is_read_once_it_is_named(name, encoding, separator):
    with pytest.raises(ValueError, match=f"is not UTF-8 text.*encoding='{encoding}'"):
        load(CASES / name)
    data = load(CASES / name, encoding=encoding)
    expected = pd.read_csv(CASES / name, encoding=encoding, sep=separator)["Temp °C"]
    assert data.feature_names == ("Temp °C",)
    np.testing.assert_allclose(data.readings[:, 0], expected, 1e-6)
    with pytest.raises(ValueError, match="encoding='ansi-ish' is unknown"):
        load(CASES / name, encoding="ansi-ish")


def workbook(path, **cells):
    book = openpyxl.Workbook()
    for line in TABLE.splitlines():
        book.active.append(line.split(","))
    for place, value in cells.items():
        book.active[place] = value
    book.create_sheet("other")["XFD1048576"] = "stray"
    book.save(path)
    return path


def test_a_stray_cell_far_out_costs_nothing(tmp_path):
    path = workbook(tmp_path / "r.xlsx", XFD5000="stray")
    tracemalloc.start()
    readings = load(path).readings
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (readings.ravel().tolist(), peak < 30e6) == ([0.5, 1.5, 2.5], True)


def test_a_formula_is_read_by_its_saved_result(tmp_path, rewritten):
    def calculated(name, content):
        for empty in (b"<v />", b"<v/>", b"<v></v>"):
            content = content.replace(b"<f>C2*8</f>" + empty, b"<f>C2*8</f><v>4</v>")
        return content

    path = rewritten(workbook(tmp_path / "r.xlsx", C3="=C2*8"), tmp_path / "saved.xlsx", calculated)
    assert load(path).readings.ravel().tolist() == [0.5, 4, 2.5]


@pytest.mark.parametrize("name", ["r.csv.gz", "r.xlsx", "r.parquet", "r.npz"])
def test_every_compressed_format_has_a_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "_ALWAYS_EXPANDED", 100_000)
    path = tmp_path / name
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress((TABLE + "2,1,2.5,0\n" * 100_000).encode()))
    elif name.endswith(".parquet"):
        pd.DataFrame(np.zeros((100_000, 4)), columns=["id", "time", "x", "label"]).to_parquet(path)
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("X.npy", bytes(1_000_000))
    with pytest.raises(ValueError, match=f"{name} expands to more than"):
        load(path)
