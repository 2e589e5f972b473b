import contextlib
import csv
import io
import random

import polars as pl
import pytest

from credo import CredoError, read_table
from credo.data.io.write import write_table

PIECES = [
    *'\n\n\n\r,,,;;\t|""\' .-:/%$#{}[]=\0\ufeffé٣²',
    *["1", "2.5", "1,234", "007", "1e999", "NA", "None", "inf", "yes", "No", "x", "X", "date"],
    *["2024-01-31", "01/02/24", "12:30", "Jan", "Total", '{"a":', "sep=", "```", "9" * 25],
    *["2024-01", "Jan 2024", "31JAN2024", "2010-11", "p.m.", "(", "€", "\x1a", "45322", "Mean"],
]


def use_everything(read, content):
    """Any failure but a CredoError escapes."""
    try:
        table = read(content)
    except CredoError:
        return 0
    for name in table.names:
        for method in (table.column, table.labels, table.numbers, table.texts):
            with contextlib.suppress(CredoError):
                assert len(method(name)) == table.rows
    with contextlib.suppress(CredoError):
        assert table.to_polars().height == table.rows
    return 1


def test_any_text_gives_a_table_or_a_message(read):
    rng, tables = random.Random(0), 0
    for _ in range(200):
        cells = ["".join(rng.choices(PIECES, k=rng.randint(0, 2))) for _ in range(12)]
        grid = "a,date\n" + "\n".join(map(",".join, zip(cells[:6], cells[6:], strict=True)))
        tables += use_everything(read, grid)
        tables += use_everything(read, "".join(rng.choices(PIECES, k=rng.randint(1, 30))))
    assert tables > 100


LONG = {
    "accents": "a,b\n1,e" + "\u0301\u0316" * 200_000,
    "apostrophes": "a,b\n" + "'" * 400_000 + "x,2",
    "digits": "a,b\n" + "1" * 400_000 + "x,2",
    "quotes": "a,b\n1," + '"' * 400_000,
    "words": "a,b\n1,Jan" + " 1" * 200_000 + "x",
}


@pytest.mark.parametrize("kind", LONG)
def test_a_long_cell_is_read(read, kind):
    """In quadratic time, each would take many minutes."""
    assert use_everything(read, LONG[kind])


def test_any_quotes_give_the_rows_that_python_finds_or_a_message(read):
    rng, tables = random.Random(3), 0
    cells = ['5" bore', 'a "b" c', '"a,b"', '"a\nb"', '"q""r"', "word", '""', '"', 'x""y', '"a"b"']
    for _ in range(300):
        some = rng.sample(cells, 3)
        text = "n,g,h\n" + "".join(f"{k},{','.join(rng.choices(some, k=2))}\n" for k in range(4))
        with contextlib.suppress(CredoError):
            table = read(text, separator=",")
            _, *rows = csv.reader(io.StringIO(text), strict=True)
            assert table.texts("h").fill_null("").to_list() == [row[2] for row in rows]
            tables += 1
    assert tables > 100


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet", "xlsx"])
def test_any_damage_gives_a_table_or_a_message(read, tmp_path, suffix):
    frame = pl.DataFrame({"x": [1.5, 2.5, None], "g": ["a", "b", "é"]})
    write_table(frame, path := tmp_path / f"sound.{suffix}")
    rng, sound = random.Random(1), path.read_bytes()
    assert use_everything(read, sound)
    for _ in range(40):
        damaged = bytearray(sound)
        at = rng.randrange(len(sound))
        damaged[at : at + rng.randint(0, 3)] = rng.randbytes(rng.randint(0, 3))
        use_everything(read, bytes(damaged))


def test_random_tables_survive_writing_and_reading(tmp_path):
    rng = random.Random(2)
    for _ in range(40):
        rows = rng.randint(1, 8)
        frame = pl.DataFrame(
            {
                "x": [rng.gauss(0, 1) * 10 ** rng.randint(-20, 20) for _ in range(rows)],
                "text": ["".join([*rng.choices(PIECES, k=3), "word"]) for _ in range(rows)],
                "n": [rng.randint(-9, 9) for _ in range(rows)],
            }
        )
        write_table(frame, path := tmp_path / rng.choice(["t.csv", "t.tsv", "t.jsonl"]))
        table = read_table(path)
        assert table.column("x").values.tolist() == frame["x"].to_list()
        assert table.texts("text").to_list() == frame["text"].to_list()
