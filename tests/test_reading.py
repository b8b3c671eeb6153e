"""The command line's reader: tables as people save them give the right values or a clear error."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from snapgp.cli import dataset
from snapgp.cli.options import Style
from snapgp.cli.tables import Table, grids


@pytest.fixture
def read(tmp_path):
    """The modelled columns of some text, bytes or file, with the lines used and the notes."""

    def read(content, target="y", request=None, **style):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "table"
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = Table.read(path, Style(**style), [target])
        data = dataset.choose(table, dataset.Request(target, **request or {}))
        read.lines, read.notes = table.grid.lines[data.rows].tolist(), " ".join(table.notes)
        return {column.name: column.to_list() for column in (*data.X, data.y)}

    return read


def column(*cells):
    return "x;y\n" + "".join(f"{cell};{row}\n" for row, cell in enumerate(cells))


ROWS = "1.5,10\n2.25,-3\n4,7\n"
PLAIN = {"x": [1.5, 2.25, 4], "y": [10, -3, 7]}


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n" + ROWS,
        "\ufeffx;y\r\n1,5;10\r\n2,25;-3\r\n4;7",
        "x\ty\r1,5\t10\r2,25\t−3\r4\t7\r",
        "x|y\n1.5|10\n2.25|(3)\n4|7\n",
        "   x \t y\n 1.5   10\n2.25   -3  \n  4\t7\n\n",
        '"x", "y"\n"1,5", "10"\n"2,25", "-3"\n"4", "7"\n',
        " x , y ,\n1.5 , 10,\n,,\n  \n2.25,-3,\n4,7\n,,\n",
        "Results, March\n\nx,y\n" + ROWS,
        "Response,y\nRows,3\nx,y\n" + ROWS,
        "sep=,\nx,y\nmm,kg\n" + ROWS + "Total,14\nSource: our lab\n",
        "Input,Output\nx,y\n" + ROWS,
        '# a "note, with y\n# x,y\n1.5,10\n# between\n#9,9\n2.25,-3\n4,7\n',
        "# made by a script\n# x y\n1.5 10\n2.25 -3\n4 7\n",
        "A title with several words\nx y\n1.5 10\n2.25 -3\n4 7\n",
        "x,y\n1.5,10\nx,y\n2.25,-3\n4,7\n",
        "```csv\nx,y\n" + ROWS + "```\n",
        "x,id,none,y\n1.5,a,,10\n2.25,b,,-3\n?,c,,0\nNA,d,,1\n4,e,,7\n",
    ],
)
def test_one_table_in_many_forms(read, text):
    assert read(text) == PLAIN


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Größe (°C)"),
        ("cp1252", "año µm²"),
        ("utf-16", "温度"),
        ("utf-8", "é"),
        ("cp1251", "температура"),
        ("cp1250", "długość"),
        ("cp932", "収率"),
    ],
)
def test_encodings(read, encoding, name):
    assert read(f"x,{name}\n{ROWS}".encode(encoding), name)[name] == PLAIN["y"]


def test_an_encoding_can_be_named(read):
    assert "długość" in read(f"długość,y\n{ROWS}".encode("cp1250"), encoding="cp1250")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1\xa0234,5", "1'000", "2,5e-3"], [1234.5, 1000, 0.0025]),
        (["1.234", "2.000", "7"], [1.234, 2, 7]),
        (["0,125", "1,234", "7"], [0.125, 1.234, 7]),
        (["1.234.567", "1.234", "7"], [1234567, 1234, 7]),
        (["12%", "2.5 %", "0"], [0.12, 0.025, 0]),
        (["$1.50", "-$2", "3-"], [1.5, -2, -3]),
        (["1:30", "0:00:10", "10:00"], [5400, 10, 36000]),
        (["1999", "2000", "2001"], [1999, 2000, 2001]),
    ],
)
def test_numbers(read, cells, values):
    assert read(column(*cells))["x"] == pytest.approx(values)


def test_other_columns_or_the_user_settle_the_decimal_mark(read):
    assert read("x;y\n1.234;0,5\n2.000;1,5\n987;2\n")["x"] == [1234, 2000, 987]
    assert read("x;y\n1,234;0,5\n2,000;1,5\n987;2\n")["x"] == [1.234, 2, 987]
    assert read(column("1,234", 5, 6), decimal=".")["x"] == [1234, 5, 6]
    assert read(column("1,234", 5, 6), decimal=",")["x"] == [1.234, 5, 6]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT02:00:00.0+02:00"),
    ],
)
def test_dates(read, form):
    days = [datetime.datetime(2024, *day) for day in ((2, 1), (1, 31), (12, 5))]
    assert read(column(*(day.strftime(form) for day in days)))["x"] == days


def test_the_user_settles_the_order_of_a_date(read):
    text = column("01/02/2024", "03/04/2024", "05/06/2024")
    assert read(text, dates="day-first")["x"][0] == datetime.datetime(2024, 2, 1)
    assert read(text, dates="month-first")["x"][0] == datetime.datetime(2024, 1, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("1,234", 5, 6), "line 2, column 'x': '1,234' is ambiguous"),
        (column("1.234", 987, 650, 120), "'1.234' is ambiguous"),
        (column("0,125", "0,981", "1.234"), "line 4, column 'x': '1.234' is ambiguous"),
        (column("1,5", "2,5", "3.5"), "line 4, column 'x': '3.5' is not a number"),
        (column("01/01/2024", "01/02/2024", "01/03/2024"), "line 3, .* is ambiguous"),
        (column("31/01/2024", "30/01/2024", "01/31/2024"), "line 4, .* is not a date"),
        (column("2024-01-01", "2024-13-01", "2024-01-03"), "line 3, .* is not a date"),
        (column("oops", 2, 3), "line 2, column 'x': 'oops' is not a number"),
        (column(1, 2, 3, *["<LOD"] * 5), "line 5, column 'x': '<LOD' is not a number"),
        (column(1, 1, "5+", 2, 2), "'5[+]' is not a number"),
        (column("5%", "6%", 7), "line 4, .* lacks the %"),
        (column("1 kg", "2 kg", "3 kg", "4 kg"), "Move any unit"),
        (column(1, "inf", 3), "line 3, column 'x': An infinite value"),
        (column(1, "#DIV/0!", 3), "line 3, column 'x': A missing value"),
        ("x,y\n1,1\n2,?\n3,?\n4,?\n?,2\n", "only 1 of 5 rows are complete, and 'y'"),
        ("x,kind\n" + "1,y\n2,n\n" * 4, "no column 'y'"),
        (column("oslo", "oslo", "Oslo"), "line 4, column 'x': 'Oslo' looks like 'oslo'"),
        ("x,y\n1,2\n\n2,\n3,1\n", "line 4, column 'y': A missing value"),
        ('x,y\n"a\nb",1\na b,2\na b,nan\n', "line 5, column 'y': A missing value"),
        ("x,y\n1,2\n2,3,4\n5,6\n", "line 3: 3 values, but the header on line 1 has 2"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n9 1 2\n", "line 3: 2 values"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "line 2: 4 values"),
        ('y,x\n1,a\n2,"b\n3,a\n', "line 3: a quote is misplaced"),
        ("x,x,y\n1,2,3\n", "more than one column 'x'"),
        ("a,b\n1,2\n", "no column 'y', only columns 'a' and 'b'"),
        ("0,1\n2,3\n", "may be names or data"),
        ("x,y\n", "at least one row"),
        ("y\n1\n2\n3\n", "no column to predict"),
        ("", "is empty"),
        (b"PK\x03\x04 and so on", "is damaged"),
        (b"PAR1\x15 and so on", "is damaged"),
    ],
)
def test_doubt_is_an_error_that_names_the_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_labels(read):
    labels = ["#1", "NA", '5" pipe', "none"] * 2
    assert read(column(*labels))["x"] == labels
    assert read(column("TRUE", "false", "True"))["x"] == ["true", "false", "true"]
    assert read(column("good", "average", "good", "average"))["x"][-1] == "average"
    assert read(column(1, "2.0", "5+"), request={"labels": ["X"]})["x"] == ["1", "2", "5+"]
    assert read("x,y\n1,0\n2,1.0\n3,?\n4,1\n")["y"] == ["0", "1", "1"]
    assert read("x,y\na,yes\nb,no\na,NA\nb,no\n")["y"] == ["yes", "no", "no"]


def test_all_that_is_left_out_is_reported(read):
    text = "Trial 4\nx,id,remark,y\n1,a,,2\n2,b,,\n3,c,redo,NA\n" + "4,d,,1\n5,e,,3\n6,f,,4\n"
    assert list(read(text, request={"drop_missing": True})) == ["x", "y"]
    assert read.lines == [3, 6, 7, 8]
    for part in ("Skipped line 1", "column 'id'", "column 'remark'", "'y' is missing: lines 4-5"):
        assert part in read.notes
    assert read("x,y\n1,2\n2,3\n3,5\n4,1\n5,1\n15,12\n")["x"] == [1, 2, 3, 4, 5]
    assert "line 7: it is the sum" in read.notes


def test_codes_for_missing_values(read):
    assert read(column(1, 2, -99.99, 3, 4, 5))["x"] == [1, 2, 3, 4, 5]
    assert "-99.99, taken for a code" in read.notes
    assert len(read(column(1, 2, -99.99, 3, 4, 5), missing=["none"])["x"]) == 6
    assert len(read(column(-80, -20, -99, 3, 40, 5))["x"]) == 6
    assert len(read(column(300, 20, 999, 3, 40, 5))["x"]) == 6
    assert read(column(1, 2, "-1.0", "lost", 4), missing=["-1", "lost"])["x"] == [1, 2, 4]


def test_tables_without_a_header(read):
    cars = "".join(f'{i}.0   8   {"?" if i == 2 else 90 + i}.\t"car no {i}"\n' for i in range(6))
    found = read(cars.replace("?.", "? "), "1")
    assert found["column 3 of 4"] == [90, 91, 93, 94, 95]
    assert list(found) == ["column 2 of 4", "column 3 of 4", "column 1 of 4"]
    assert read.lines == [1, 2, 4, 5, 6]

    comments = "# the mean of it\n#\n#  decimal  st.dev\n#  date  of days  mean  more\n"
    rows = "".join(
        f" {1990 + i}   {i / 7:.2f}  {-9.99 if i < 3 else i / 9:.2f}\n" for i in range(9)
    )
    assert read(comments + rows, "2")["column 1 of 3"] == list(range(1993, 1999))
    assert read(comments + rows, "2", {"inputs": ["1"]})["column 1 of 3"][0] == 1990


def test_aligned_names_and_labels_may_hold_spaces(read):
    text = "dose (mg)  site      y\n1.5        new york  10\n2.25       oslo      -3\n4\toslo  7\n"
    assert read(text) == {
        "dose (mg)": PLAIN["x"],
        "site": ["new york", "oslo", "oslo"],
        "y": PLAIN["y"],
    }


def test_long_preambles(read):
    assert read("# a note; one of many\n" * 900 + "x,y\n" + ROWS) == PLAIN
    assert read("setting: on\n" * 900 + "x,y\n" + ROWS, header=901) == PLAIN


def test_headers_of_numbers(read):
    assert list(read("400,410,y\n1,2,3\n4,5,6\n7,8,9\n")) == ["400", "410", "y"]
    assert list(read("2019,2020\n" + ROWS, "2020")) == ["2019", "2020"]
    assert read("0,1,2\n1,2,3\n4,5,6\n7,8,9\n", "2")["2"] == [3, 6, 9]
    assert read("0,1\n" + ROWS, "2", header=0)["column 2 of 2"] == [1, 10, -3, 7]
    assert read(",x,y\n0,1,3\n1,2,2\n2,4,1\n")["column 1"] == [0, 1, 2]


@pytest.fixture
def frame():
    days = pd.to_datetime(["2024-02-01 00:00", "2024-01-31 10:30", "2024-12-05 00:00"])
    return pd.DataFrame({"day": days, "site": list("aba"), "x": [1.234, 250, 1e-7], "y": [1, 5, 2]})


def test_workbooks(read, frame, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["y", "x"]}).to_excel(book, sheet_name="About", index=False)
        frame.to_excel(book, sheet_name="Φύλλο1", index=False, startrow=2, startcol=1)
        pd.DataFrame().to_excel(book, sheet_name="Φύλλο2")
    assert read(path) == frame.to_dict("list")
    assert read.lines == [4, 5, 6]
    with pd.ExcelWriter(path, mode="a") as book:
        frame.assign(y=[7, 8, 9]).to_excel(book, sheet_name="More", index=False)
    with pytest.raises(ValueError, match="Choose one with --sheet"):
        read(path)
    assert read(path, sheet="more")["y"] == [7, 8, 9]


def test_parquet(read, frame, tmp_path):
    zoned = pl.col("day").dt.convert_time_zone("Asia/Tokyo")
    typed = pl.DataFrame(frame.to_dict("list")).with_columns(zoned).cast({"site": pl.Categorical})
    typed.write_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == frame.to_dict("list")


def test_size_limits(read, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 10**6)
    monkeypatch.setattr(grids, "MAX_BYTES", 10**5)
    for content in (tmp_path / "far.xlsx", tmp_path / "packed.xlsx", "1\n" * 10**5, "1," * 30000):
        with pytest.raises(ValueError, match="larger than the limit"):
            read(content)


def dressed(rng):
    """A random table, and one way to save it."""
    n, pick = int(rng.integers(3, 40)), lambda *options: options[rng.integers(len(options))]
    separator = pick(",", ";", "\t", "|", " ", "   ")
    mark, quote = (
        pick(".", ".", ",") if separator.strip() or separator == "\t" else ".",
        pick("", '"'),
    )
    truth = {"y": (rng.permutation(n) + 0.25).tolist()}
    for name in ["dose", "Größe", "run no"][: rng.integers(1, 4)]:
        numbers = (rng.normal(size=n) * pick(1, 100, 1e4)).round(pick(0, 1, 3)).tolist()
        truth[name] = pick(numbers, numbers, [pick("a", "b c", "d,e") for _ in range(n)])
    names = [list(truth)[i] for i in rng.permutation(len(truth))]

    def line(cells):
        texts = [c if isinstance(c, str) else f"{c:.10g}".replace(".", mark) for c in cells]
        return separator.join(
            f'"{t}"' if quote or separator[0] in t or t == "d,e" else t for t in texts
        )

    rows = [line(row) + pick("", "", "", "\n") for row in zip(*map(truth.get, names), strict=True)]
    above = pick(
        [], [], ["Trial 7, second try", ""], ["# y against dose", "#"], ["Date: 2024-01-01"]
    )
    text = pick("\n", "\r\n").join([*above, line(names), *rows, *pick([], [""], ["# end"])])
    return truth, text.encode(pick("utf-8", "utf-8-sig", "cp1252", "utf-16"))


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 6)):
        at, junk = rng.integers(len(content) + 1), b'",;\t\n#\0\x1b\xff -.:/%e9'
        start = rng.integers(len(junk))
        content[at : at + rng.choice([0, 1, 1, 30])] = junk[start : start + rng.integers(3)]
    return bytes(content)


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_are_read_right_and_damaged_ones_never_crash(read, frame, tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    pl.DataFrame(frame.to_dict("list")).write_parquet(tmp_path / "t.parquet")
    others = [(tmp_path / name).read_bytes() for name in ("t.xlsx", "t.parquet")]
    for index in range(25):
        truth, content = dressed(rng)
        assert read(content) == truth, content
        for original in (content, [*others, frame.to_csv().encode()][index % 3]):
            try:
                assert read(damaged(original, rng))
            except ValueError as error:
                assert str(tmp_path) in str(error)
