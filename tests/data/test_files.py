"""Files as people save them give the clean file's table, or a message."""

import gzip
import io
import json
import sys
import zipfile
from datetime import date, time, timedelta

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from credo import DataError, LimitError, ParameterError, read_table

CLEAN = "y,x,city\n1,0.5,Zürich\n0,,São Paulo\n1,-2.25,Zürich\n0,4,Köln\n"
TABLE = {
    "y": [1, 0, 1, 0],
    "x": [0.5, None, -2.25, 4],
    "city": ["Zürich", "São Paulo", "Zürich", "Köln"],
}
ROWS = [list(TABLE), *map(list, zip(*TABLE.values(), strict=True))]
RECORDS = [dict(zip(TABLE, row, strict=True)) for row in ROWS[1:]]
LINES = CLEAN.splitlines()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.hide() if name == "hidden" else sheet.activate()
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(at, 0, row)
    return file.getvalue()


def parquet():
    pl.DataFrame(TABLE, strict=False).write_parquet(file := io.BytesIO())
    return file.getvalue()


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 unmarked": CLEAN.encode("utf-16-le"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("ü", "u\u0308", 1),
    "spaced quotes": "\n".join(" , ".join(f'"{c}"' for c in line.split(",")) for line in LINES),
    "empty rows": "\n\n" + CLEAN.replace("\n0", "\n  \n,,\n0") + "\n\n",
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,\nYear,2024,\n,,\n" + CLEAN,
    "comments": "# Exported: 2024\n# a, b, c\n" + CLEAN,
    "fence": f"```csv\n{CLEAN}```\n",
    "units": CLEAN.replace("city\n", "city\ncount,kg,\n"),
    "questions": CLEAN.replace(
        "city\n",
        "city\nDid you buy it then?,How far was it in km?,Where?\n"
        '"{""Id"": ""QID1-a""}","{""Id"": ""QID2-a""}",\n',
    ),
    "total": CLEAN + "Total,2.25,\n",
    "footnote": CLEAN + "\nFigures are rounded\n",
    "spare separator": CLEAN.replace("\n", ",\n"),
    "spare separator in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "joined files": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "joined marked files": "\n".join(
        ["\ufeff" + LINES[0], *LINES[1:3], "\ufeff" + LINES[0], *LINES[3:]]
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON array": json.dumps(RECORDS, indent=2),
    "Parquet": parquet(),
    "xlsx": workbook(data=ROWS),
    "xlsx with notes": workbook(notes=[["Read me"]], data=[["Sales"], [], *ROWS]),
    "xlsx with a hidden sheet": workbook(hidden=[["y", "x"], *[[9, 9]] * 6], data=ROWS),
    "xlsx with a margin": workbook(data=[[], *([None, *row] for row in ROWS)]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, contents, monkeypatch, spelling):
    content = SPELLINGS[spelling]
    assert contents(read(content, name="my [1] table")) == TABLE
    raw = content.encode() if isinstance(content, str) else content
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
    assert contents(read_table("-")) == TABLE


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x\n1\n\n6\n\n", {"x": [1, None, 6]}),
        ("name\nLee\nSmith, J\nWu\n", {"name": ["Lee", "Smith, J", "Wu"]}),
        ("x^,b\n1,2\n", {"x^": [1], "b": [2]}),
        ("PAR1,b\n1,2\n", {"PAR1": [1], "b": [2]}),
        (",x\n0,5\n1,6\n", {"column_1": [0, 1], "x": [5, 6]}),
        ("a,a\n1,2\n", {"a_1": [1], "a_2": [2]}),
        ("land,2019,2020\nPeru,1,2\n", {"land": ["Peru"], "2019": [1], "2020": [2]}),
        ("a b\n1   2\n 3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ('pipe,n\n5" bore,1\nwide,2\n', {"pipe": ['5" bore', "wide"], "n": [1, 2]}),
        ('t\tn\n"No" way\t1\n', {"t": ['"No" way'], "n": [1]}),
        ("firm,n\nBP,5\nShell,7\nTotal,6\n", {"firm": ["BP", "Shell", "Total"], "n": [5, 7, 6]}),
        ("firm,n\nBP,5\nShell,7\nTotal,12\n", {"firm": ["BP", "Shell"], "n": [5, 7]}),
        ("who,n\nAnn,1\nBob,\n", {"who": ["Ann", "Bob"], "n": [1, None]}),
        ("a,b\nNA,NA\n1,2\n3,4\n", {"a": [None, 1, 3], "b": [None, 2, 4]}),
        ("g,n\nlow,1\nhigh,2\naverage,3\n", {"g": ["low", "high", "average"], "n": [1, 2, 3]}),
        ("a,b\n1,2\n\na,b\n3,4\n5,6\n", {"a": [1, 3, 5], "b": [2, 4, 6]}),
        ("a,b\n-,\n1,u\n3,v\n", {"a": [1, 3], "b": ["u", "v"]}),
        ("g,n\nlow,1\nhigh,3\naverage,2\n", {"g": ["low", "high", "average"], "n": [1, 3, 2]}),
        ("g,n\n" + "a,1\nb,2\n" * 5 + "Average,1.5\n", {"g": ["a", "b"] * 5, "n": [1, 2] * 5}),
        ("t;u\n1,5;°C\n-2,5;°C\n".encode("cp1252"), {"t": [1.5, -2.5], "u": ["°C"] * 2}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_odd_but_sound_files(read, contents, content, table):
    assert contents(read(content)) == table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN + "1,2,5,Köln\n", "line 6 has 4 cells"),
        (CLEAN + "1,2", "line 6 has 2 cells"),
        (CLEAN + '1,2,"Köln\n0,3,Bonn\n', "quote that opens in line 6"),
        ("1.5,2\n3,4\n", "--header-row 0"),
        ("город,n\nМосква,1\nКазань,2\n".encode("cp1251"), "--encoding"),
        ("město;cena\nŘíčany;1\nPlzeň;2\nČáslav;3\n".encode("cp1250"), "--encoding cp1250"),
        ("miasto,n\nWrocław,1\nGdańsk,2\n".encode("cp1250"), "--encoding cp1250"),
        ("város,n\nGyőr,1\nGödöllő,2\n".encode("cp1250"), "--encoding cp1250"),
        ("il,n\nMuğla,1\nÇankırı,2\n".encode("cp1254"), "--encoding cp1254"),
        ("pilsēta,n\nRīga,1\nLiepāja,2\nCēsis,3\n".encode("cp1257"), "--encoding cp1257"),
        (b"town,n\n" + b"Ogre,1\n" * 9000 + "Jūrmala,2\nRīga,3\n".encode("cp1257"), "not Unicode"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (parquet()[:-9], "cut short"),
        (workbook(data=ROWS)[:-90], "damaged"),
        ('{"a": 1}\n{"a": \n', "line 2"),
        ('{"a": "' + "x" * 80 + '", "b": 2,}\n', 'breaks off at .*"b": 2,}'),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_faults_are_named_with_the_file(read, content, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read(content)


def test_times_in_a_workbook_are_fractions_of_a_day(read, contents):
    rows = [["at", "took", "n", "day"], [time(6), timedelta(hours=30), 2, date(1970, 1, 2)]]
    table = read(workbook(data=rows))
    assert contents(table) == {"at": [0.25], "took": [1.25], "n": [2], "day": [1]}
    assert not table.column("took").dated


def test_options(read, contents):
    assert contents(read("1.5:2\n", separator=":", header_row=0))["column_2"] == [2]
    assert contents(read("a,b,c\n" + CLEAN, header_row=2)) == TABLE
    assert read("город\nМосква\n".encode("cp1251"), encoding="cp1251").names == ("город",)
    book = workbook(first=ROWS, second=[["z"], [1]])
    assert read(book, sheet="Second").names == read(book, sheet=2).names == ("z",)
    with pytest.raises(DataError, match='Did you mean "second"'):
        read(book, sheet="secnd")
    for wrong in ({"seperator": ";"}, {"separator": ";;"}, {"encoding": "hex"}, {"case": True}):
        with pytest.raises(ParameterError):
            read(CLEAN, **wrong)


def test_places_count_titles_blank_rows_and_line_breaks(read):
    table = read('Title\n\ny,x\n1,"a\nb"\n\n2,c\n')
    assert [table.place(0), table.place(1)] == ["row 1 (line 4)", "row 2 (line 7)"]
    assert read(workbook(data=[[], *ROWS])).place(1) == "row 4 of the sheet"


def test_workbooks_keep_every_digit(read, contents):
    rows = [["x", "day", "real", "text"], [1.234567890123e-12, date(1970, 1, 3), 1.234, "0,5"]]
    assert contents(read(workbook(data=rows))) == {
        "x": [1.234567890123e-12],
        "day": [2],
        "real": [1.234],
        "text": [0.5],
    }


def test_only_a_workbooks_text_can_be_ambiguous(read):
    assert read(workbook(data=[["x"], [29.894]])).column("x").values[0] == 29.894
    with pytest.raises(DataError, match="--decimal"):
        read(workbook(data=[["x"], ["29.894"]])).column("x")


def test_parquet_keeps_an_order_that_pandas_declared(tmp_path):
    grades = pd.Categorical(["high", "low"], ["low", "mid", "high"], ordered=True)
    pd.DataFrame({"g": grades}).to_parquet(path := tmp_path / "t.parquet")
    column = read_table(path).column("g")
    assert (column.levels, column.ordered) == (("low", "mid", "high"), True)


def test_to_polars_loses_nothing(read):
    frame = read(
        "zip,n,x,day,bad\n01234,1,0.5,31/01/2024,1\n98765,NA,2,01/02/2024,2x\n"
    ).to_polars()
    assert frame.rows() == [
        ("01234", 1, 0.5, date(2024, 1, 31), "1"),
        ("98765", None, 2.0, date(2024, 2, 1), "2x"),
    ]
    assert frame["n"].dtype == pl.Int64


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "wells.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(DataError, match=r'Did you mean "wells\.csv"'):
        read_table(tmp_path / "wels.csv")


def test_bombs_are_refused(read):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(70 << 20))
    bombs = [
        gzip.compress(b"1\n" * (1 << 20)) * 2000,
        packed.getvalue(),
        workbook(data={0: ["a"], 1_000_000: [None] * 16_000 + [1]}),
        ",".join(f"c{k}" for k in range(5000)) + "\n" * 100_000,
        "a," * 30_000,
        "\n".join(f'{{"k{k}": 1}}' for k in range(5000)),
        '{"a": ' + "[" * 100_000,
    ]
    for bomb in bombs:
        with pytest.raises(LimitError):
            read(bomb)


@pytest.mark.parametrize(
    "words",
    [
        "Genève Zürich Köln",
        "Logroño Córdoba ¿Qué?",
        "Goiânia Ribeirão Simões",
        "Tromsø Næstved Växjö",
        "José Müller Søren François João",
        "m³ £m l’été µg/m³ 20°C",
    ],
)
def test_western_text_is_read_without_a_question(read, words):
    text = "name;n\n" + "".join(f"{word};1\n" for word in words.split())
    assert read(text.encode("cp1252")).texts("name").to_list() == words.split()


def test_a_code_for_missing_is_missing_in_a_frame_however_it_is_spelled(read):
    frame = read("a,b\n-999.0,1\n2.5,2\n-999,3\n", missing=-999).to_polars()
    assert frame["a"].to_list() == [None, 2.5, None]
