"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from emc_gym import load

CLEAN = """id,time,hr,temp
007,10,61,36.5
7,9,1070.25,
007,9,60,-0.125
NA,2,80,38
"""
LABELS = "id,fever,shock\nNA,1,\n7,0,1\n007,1,0\n"
nan = np.nan


@pytest.fixture
def read(tmp_path):
    def read(readings=CLEAN, labels=LABELS, **options):
        for name, text in (("r.csv", readings), ("l.csv", labels)):
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else (text or "").encode())
        return load(tmp_path / "r.csv", labels=labels and tmp_path / "l.csv", **options)

    return read


def assert_clean(data):
    assert data.ids.tolist() == ["7", "007", "NA"]
    assert [name.lower() for name in data.feature_names + data.label_names] == ["hr", "temp", "fever", "shock"]
    assert data.lengths.tolist() == [1, 2, 1]
    np.testing.assert_array_equal(data.readings, [[1070.25, nan], [60, -0.125], [61, 36.5], [80, 38]])
    np.testing.assert_array_equal(data.Y, [[0, 1], [1, 0], [1, nan]])


def lines(change):
    return lambda text: "".join(f"{change(line, i)}\n" for i, line in enumerate(text.splitlines()))


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVED_AS = {
    "clean": str,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted decimal commas": lambda text: lines(lambda line, i: '"' + line.replace(";", '","') + '"')(european(text)),
    "thousands commas": lambda text: text.replace("1070.25", '"1,070.25"'),
    "thousands points": lambda text: european(text).replace("1070", "1.070"),
    "thousands spaces": lambda text: european(text).replace("1070", "1\xa0070"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "header case": lines(lambda line, i: line if i else f" {line.upper().replace(',', ' , ')}"),
    "spaces": lambda text: text.replace(",", ", "),
    "spaces before quotes": lines(lambda line, i: '"' + line.replace(",", '", "') + '"'),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n,,,\n"),
    "title": lambda text: f"Ward 3, by time\nExported,2024-01-31\nTime,10:00\n\n{text}",
    "separators after the rows": lines(lambda line, i: line + "," * bool(i)),
    "separators after the header": lines(lambda line, i: line + "," * (not i)),
    "pandas' index": lines(lambda line, i: f"{i or ''},{line}"),
    "remarks": lines(lambda line, i: line + (',"seen, by\nDr ""Who"""' if i else ",notes")),
    "other ids": lines(lambda line, i: f"{line},{i or 'patient_id'}"),
    "minus sign": lambda text: text.replace("-", "−"),
    "units": lambda text: text.replace("temp\n", "temp\n,s,1/min,°C\n"),
    "N/A": lambda text: text.replace(",\n", ",N/A\n"),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_text_as_people_save_it(read, save):
    assert_clean(read(save(CLEAN), save(LABELS)))


def test_every_format_gives_the_same(read, tmp_path):
    read()
    readings, labels = (
        pd.read_csv(tmp_path / name, dtype={"id": str}, keep_default_na=False, na_values=[""])
        for name in ("r.csv", "l.csv")
    )
    (tmp_path / "r.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    readings.set_index("id").to_parquet(tmp_path / "r.parquet")
    with pd.ExcelWriter(tmp_path / "r.xlsx") as book:
        pd.DataFrame([["About this study"]]).to_excel(book, sheet_name="about", header=False, index=False)
        labels.to_excel(book, sheet_name="outcomes", index=False)
        readings.to_excel(book, sheet_name="readings", index=False, startrow=2, startcol=1)
    (tmp_path / "parts").mkdir()
    readings[:2].to_csv(tmp_path / "parts/a.csv", index=False)
    readings[2:].iloc[:, ::-1].to_parquet(tmp_path / "parts/b.parquet", index=False)
    for name in ("r.CSV.GZ", "r.parquet", "r.xlsx", "parts"):
        assert_clean(load(tmp_path / name, labels=tmp_path / "r.xlsx"))
    assert_clean(load(readings.set_index(["id", "time"]), labels=labels.set_index("id").astype("boolean")))
    assert_clean(load(readings.astype({"id": "category", "hr": object, "temp": "Float64"}), labels=labels))


def as_records(table):
    """With ids as bytes, as `np.genfromtxt` and HDF5 give them."""
    return table.to_pandas().to_records(index=False, column_dtypes={"id": "S3"})


@pytest.mark.parametrize("convert", [pa.table, as_records])
def test_other_libraries_tables_are_read_by_column_name(convert):
    readings = {
        "hr": [61, 1070.25, 60, 80],
        "time": [10, 9, 9, 2],
        "temp": [36.5, None, -0.125, 38],
        "id": ["007", "7", "007", "NA"],
    }
    labels = {"fever": [True, False, True], "id": ["NA", "7", "007"], "shock": [None, 1, 0]}
    assert_clean(load(convert(pa.table(readings)), labels=convert(pa.table(labels))))


def test_what_is_neither_a_table_nor_a_path_is_refused():
    with pytest.raises(ValueError, match="one table with named columns, or paths of files; got ndarray"):
        load(np.zeros((3, 4, 2)))


def test_a_row_may_have_four_mebibytes(read):
    def with_note(size, end):
        return lines(lambda line, i: f"{line},{['note', 'a' * size][i] if i < 2 else ''}")(CLEAN) + end

    for end in ("", "  \n"):
        assert_clean(read(with_note(4_000_000, end)))
    with pytest.raises(ValueError, match="longer than 4,194,304 bytes"):
        read(with_note(9_000_000, ""))


def test_a_fault_among_several_files_names_its_own(tmp_path):
    for name, text in (("a", CLEAN), ("b", "\nID,time,temp,hr\n7,1,1,1\n7,9,1,1"), ("c", "id,time,hr\n")):
        (tmp_path / f"{name}.csv").write_text(text)
    labels = pd.DataFrame({"id": ["7", "007", "NA"], "fever": 1})
    with pytest.raises(ValueError, match=r"c\.csv has no column 'temp'"):
        load(tmp_path, labels=labels)
    with pytest.raises(ValueError, match=r"b\.csv, row 4 is a duplicate.*a\.csv, row 3"):
        load([tmp_path / "a.csv", tmp_path / "b.csv"], labels=labels)


DAYS = [datetime(2023, 12, 31, 23), datetime(2024, 1, 1, 9), datetime(2024, 1, 2, 13), datetime(2024, 2, 1)]


@pytest.mark.parametrize(
    "spell",
    [
        *(
            lambda day, form=form: day.strftime(form)
            for form in (
                "%Y-%m-%dT%H:%M:%S",
                "%Y-%m-%d %H:%M:%SZ",
                "%Y/%m/%d %H:%M",
                "%d/%m/%Y %H:%M",
                "%d.%m.%y %H:%M",
                "%m/%d/%y %I:%M %p",
                "%d %b %Y %H:%M",
                "%d-%b-%y %H:%M",
                '"%B %d, %Y %I:%M %p"',
            )
        ),
        lambda day: f"{day.month}/{day.day}/{day.year} {day.hour}:00",
        lambda day: pd.Timestamp(day, tz="UTC").tz_convert(f"Etc/GMT+{day.day % 5}").isoformat(),
        lambda day: pd.Timedelta(day - DAYS[0]),
        lambda day: f"{(day - DAYS[0]).total_seconds() / 3600:.0f}:00",
        lambda day: f"{(day - DAYS[0]).total_seconds() / 60:.0f} min",
    ],
)
def test_times_in_any_spelling_fall_in_their_hour(read, spell):
    text = "id,time,x\n" + "".join(f"7,{spell(DAYS[i])},{i}\n" for i in (2, 0, 3, 1))
    assert read(text).readings.ravel().tolist() == [0, 1, 2, 3]
    assert np.flatnonzero(~np.isnan(read(text, step="1h").readings)).tolist() == [0, 10, 38, 745]


def test_what_can_be_read_two_ways_needs_an_option(read):
    dates = "id,time,x\n7,01/02/2024,1\n7,02/01/2024,2\n"
    with pytest.raises(ValueError, match=r"row 2, column 'time': '01/02/2024' .* dates='day-first' or"):
        read(dates)
    assert read(dates, dates="day-first").readings.ravel().tolist() == [2, 1]
    assert read(dates, dates="month-first").readings.ravel().tolist() == [1, 2]
    for text, thousands, decimal in (('id,time,x\n7,1,"1,250"', ".", ","), ("id;time;x\n7;1;1.250", ",", ".")):
        with pytest.raises(ValueError, match=r"row 2, column 'x'.*decimal='\.' or decimal=','"):
            read(text)
        assert [read(text, decimal=mark).readings.item() for mark in (thousands, decimal)] == [1250, 1.25]


def test_columns_with_nothing_in_them_are_missing_throughout(read):
    readings = read("id;time;x;blank;na\n7;1;0,5;;NA\n").readings
    np.testing.assert_array_equal(readings, [[0.5, nan, nan]])


def test_a_decimal_mark_far_down_is_found(read):
    text = "id;time;x\n" + "".join(f"7;{i};{i}\n" for i in range(3000)) + "7;3000;0,5\n7;3001;1,250\n"
    assert read(text).readings[-3:, 0].tolist() == [2999, 0.5, 1.25]


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        (CLEAN + "\n  \nTotal,30,1271,74\n", "r.csv, row 8: 'Total' is a row of totals"),
        (CLEAN + "7,1,,\n" * 9 + "Yhteensä,39,1271,74\n", "r.csv, row 15: 'Yhteensä' is a row of totals"),
        ("id,time,x\n7,1,12 mg\n7,2,14 mg", "row 2, column 'x': '12 mg' is not a number"),
        ("id,time,x\n7,1,(1.5)\n7,2,(2)\n7,3,4", r"row 2, column 'x': '\(1.5\)' is not a number"),
        (CLEAN + "8,1,1,1\n", r"r.csv, row 6: series '8' without labels in .*l.csv"),
        (CLEAN.replace("80", "about 80"), "row 5, column 'hr': 'about 80' is not a number"),
        (CLEAN.replace("80", "#DIV/0!"), "row 5, column 'hr': '#DIV/0!' is not a number"),
        (CLEAN.replace("80", "1e39"), "row 5, column 'hr': '1e39' is infinite or too large"),
        (CLEAN.replace("80", '"80,5"'), "row 5, column 'hr': '80,5' is not a number with the decimal mark '.'"),
        (european(CLEAN).replace("80", "1.025"), "row 5, column 'hr': '1.025' may have decimals or thousands"),
        (CLEAN + "Total,,1271,74\n", "row 6, column 'time': a blank cell"),
        (CLEAN + "7,11,6", "row 6: the header has 4 cells, but this row has 3"),
        (CLEAN.replace("36.5", "36,5"), "row 2: the header has 4 cells, but this row has 5"),
        (CLEAN.replace("36.5", '"36.5'), "row 2: a quote is never closed"),
        (CLEAN.replace("38\n", '"38'), "row 5: a quote is never closed"),
        (CLEAN.replace("80", "0x50"), "row 5, column 'hr': '0x50' is not a number"),
        (CLEAN.replace("temp", "hr"), "2 columns are named 'hr'"),
        (CLEAN.replace("time", "t"), "no column 'time'; it has 'id', 't', 'hr', 'temp'. Name yours with time="),
        (CLEAN.replace("id", "who"), "no column 'id'.*id="),
        ("id,time,x\n7,2024-01-01 10:00,1\n7,2024-01-01 11:00Z,1", "row 3, column 'time'.* not a date like"),
        ("id,time,x\n7,13/01/2024,1\n7,14/01/2024,1\n7,01/15/2024,1", "row 4, column 'time'"),
        ("id,time,x\n7,March,1", "'March' is not a time"),
        ("id,time,x\n7,5 Jan 10:00,1", "is not a time"),
        ("id,time,variable,value\n7,1,hr,1", "is an event log.*step='1h'"),
        ("id,time,item,x\n7,1,hr,60\n7,2,temp,37", "may be an event log.*variable='item' and value='x'"),
        (CLEAN.replace("temp", "°C").encode("cp1252"), "not UTF-8"),
        (CLEAN.replace("NA", "é").encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("id,time,hr\n", "a header but no rows"),
        ("", "is empty"),
    ],
)
def test_faults_are_named_with_their_place(read, readings, message):
    with pytest.raises(ValueError, match=message):
        read(readings)


@pytest.mark.parametrize("name", ["r.csv.gz", "r.xlsx", "r.parquet", "r.npy"])
def test_damaged_files_are_named(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(ValueError, match=f"{name}.* damaged"):
        load(tmp_path / name)


def test_a_workbook_keeps_dates_and_reports_errors(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "time", "x", "label"], [7, DAYS[1], 2.5, True], [7, DAYS[0], "1", True]):
        book.active.append(row)
    book.save(tmp_path / "r.xlsx")
    data = load(tmp_path / "r.xlsx", step="10h")
    assert (data.ids.tolist(), data.readings.tolist(), data.Y.tolist()) == (["7"], [[1], [2.5]], [[1]])
    book.active["C3"] = "#DIV/0!"
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(ValueError, match="row 3, column 'x': '#DIV/0!'"):
        load(tmp_path / "r.xlsx")
    book.active["C3"] = "#N/A"
    book.save(tmp_path / "r.xlsx")
    np.testing.assert_array_equal(load(tmp_path / "r.xlsx").readings, [[nan], [2.5]])
    book.active["C3"] = "=C2*2"
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(ValueError, match="cell C3: the formula has no saved result"):
        load(tmp_path / "r.xlsx")
    book.copy_worksheet(book.active)
    book.save(tmp_path / "r.xlsx")
    with pytest.raises(ValueError, match="sheets 'Sheet', 'Sheet Copy' all fit"):
        load(tmp_path / "r.xlsx")


@pytest.mark.parametrize(
    "labels",
    [
        "id,fever,shock\nNA,Yes,\n7,no,TRUE\n007,1.0,false\n",
        "ID;Labels;remark\nNA;;\n7;shock;ok\n007;Fever;\n",
        "id,found\nNA,\n7,['shock']\n007,\"['fever', 'fever']\"\n",
    ],
)
def test_a_blank_label_is_unknown_unless_it_means_no(read, labels):
    first = 1 if "Yes" in labels else nan
    np.testing.assert_array_equal(read(labels=labels).Y, [[0, 1], [1, 0], [first, nan]])
    np.testing.assert_array_equal(read(labels=labels, blank_is_no=True).Y, [[0, 1], [1, 0], [first == 1, 0]])


def test_names_add_up_over_cells_and_rows(read):
    data = read(labels="id,labels\n7,b; a\n007,none\nNA,c|A\n7,c\n8,a\n")
    assert (data.label_names, data.Y.tolist()) == (("A", "b", "c"), [[1, 1, 1], [0, 0, 0], [1, 0, 1]])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (LABELS.replace("7,0,1", "7,0,2"), "l.csv, row 3, column 'shock': '2' is not 0/1"),
        (LABELS.replace("7,0,1", "7,maybe,1"), "row 3, column 'fever': 'maybe' is not 0/1"),
        (LABELS + "NA,0,0\n", "row 5, column 'fever': '0' contradicts another row of id 'NA'"),
        (LABELS.replace("007", "07"), "series '007' without labels in .*, which instead has '07'"),
        ("fever,shock\n1,0\n0,1\n1,1\n", "l.csv has no header with a column 'id'.*never by position"),
        (None, "Found no labels"),
    ],
)
def test_faulty_labels_are_named(read, labels, message):
    with pytest.raises(ValueError, match=message):
        read(labels=labels)


def test_labels_ids_and_groups_are_never_variables(read):
    extra = lines(lambda line, i: line + (",1,5,2,3,4" if i else ",Fever,stay,ward,SubjectID,label_source"))(CLEAN)
    labels = lines(lambda line, i: line + (",5" if i else ",stay"))(LABELS)
    data = read(extra, labels, group="ward", label_columns=["fever", "shock"])
    assert_clean(data)
    assert data.groups.tolist() == ["2"] * 3
    assert data.schema.left_out == ("Fever (a label)", "stay (a label)", "SubjectID (an id)", "label_source (a label)")
    assert read(extra, variables="*", ignore=["s*", "ward"]).feature_names == ("hr", "temp")
    events = "id,time,variable,value\n7,0,ID,7\n7,0,shock,1\n7,0,hr,60\n7,1,HR ,61\n"
    assert read(events, step=1).feature_names == ("HR",)


def test_a_group_comes_from_either_table_and_is_one_for_each_id(read):
    labels = lines(lambda line, i: f"{line},{i or 'site'}")(LABELS)
    assert read(labels=labels, group="Site").groups.tolist() == ["2", "3", "1"]
    with pytest.raises(ValueError, match="row 4, column 'hr': '60' is a second group for id '007'"):
        read(group="hr")
