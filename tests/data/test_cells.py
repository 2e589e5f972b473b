"""How the cells of a text column become numbers, dates or levels."""

from datetime import datetime

import pytest

from credo import DataError

NUMBERS = [str(k + 0.5) for k in range(30)]


def table_of(values, separator="\t", beside=None):
    others = beside or range(len(values))
    rows = [("x", "other"), *zip(values, map(str, others), strict=True)]
    return "".join(separator.join(row) + "\n" for row in rows)


def days(*parts):
    return (datetime(*parts) - datetime(1970, 1, 1)).total_seconds() / 86400


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000.000"], [1234.5, 12, 1e6]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["−1.5", "(2.5)", "3.5-", "４.５", " 5 "], [-1.5, -2.5, -3.5, 4.5, 5]),
        (["$1,200.50", "-$3", "($4)", "5"], [1200.5, -3, -4, 5]),
        (["1,5 €", "-2 €"], [1.5, -2]),
        (["12.5%", "50 %"], [0.125, 0.5]),
        (["1E-3", "-inf", ".5", "5."], [0.001, -float("inf"), 0.5, 5]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1", "NA", "n/a", "", "NULL", "NaN", "-", ".", "?", "#N/A"], [1] + [None] * 9),
    ],
)
def test_numbers(read, cells, written, values):
    assert cells(read(table_of(written)).column("x")) == values


@pytest.mark.parametrize(
    "stray", ["12 351x", "about 3", "#DIV/0!", "1,5", "2024-01-31", "10²", "<5"]
)
@pytest.mark.parametrize("row", [0, 17, 29])
def test_one_stray_cell_is_named(read, stray, row):
    table = read(table_of([*NUMBERS[:row], stray, *NUMBERS[row + 1 :]]))
    with pytest.raises(DataError) as raised:
        table.column("x")
    assert f'"x" holds numbers, but "{stray}" in row {row + 1} (line {row + 2})' in str(
        raised.value
    )
    assert table.column("other").values.sum() == 435
    assert stray in table.labels("x").levels


def test_a_stray_cell_far_down_or_among_few_values(read):
    with pytest.raises(DataError, match='"o" in row 5001'):
        read(table_of(["0", "1"] * 2500 + ["o"])).column("x")
    with pytest.raises(DataError, match="refused"):
        read(table_of(NUMBERS + ["refused"] * 50)).column("x")
    with pytest.raises(DataError, match="kg"):
        read(table_of([f"{number} kg" for number in NUMBERS])).column("x")
    with pytest.raises(DataError, match="mixes units"):
        read(table_of(["5%", "0.1"])).column("x")


def test_missing_names_a_stray_word_or_a_code(read, cells):
    table = read(table_of(["1", "refused", "-999"]), missing=["refused", -999])
    assert cells(table.column("x")) == [1, None, None]


def test_bands_and_codes_are_levels(read):
    assert read(table_of(["1", "2", "3+"] * 2)).column("x").levels == ("1", "2", "3+")
    assert read(table_of(["INF", "CTRL"])).column("x").levels == ("CTRL", "INF")
    assert read(table_of(["10", "007", "7"])).labels("x").levels == ("7", "007", "10")
    ids = ["12345678901234567890", "12345678901234567891"]
    assert read(table_of(ids)).labels("x").levels == tuple(ids)


def test_an_ambiguous_mark_is_settled_by_other_columns_or_by_the_user(read, cells):
    grouped = ["1.234", "12.000"]
    assert cells(read(table_of(grouped, ";", ["0,5", "1"])).column("x")) == [1234, 12000]
    assert cells(read(table_of(grouped, ";", ["0.5", "1"])).column("x")) == [1.234, 12]
    with pytest.raises(DataError, match=r'"1\.234" in row 1.*--decimal'):
        read(table_of(grouped, ";")).column("x")
    assert cells(read(table_of(grouped, ";"), decimal=",").column("x")) == [1234, 12000]


@pytest.mark.parametrize(
    "written",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024/1/31", "2024/2/3"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/24", "2/3/24"],
        ["31.1.2024", "3.2.2024"],
        ["31 Jan 2024", "03-Feb-24"],
        ["January 31, 2024", "Sat, Feb 3rd 2024"],
        ["31JAN2024", "03feb2024:00:00:00"],
        ["2024年1月31日", "2024年2月3日"],
        ["1/31/2024 12:00 a.m.", "2/3/2024"],
        ["2024-01-31T01:00:00+01:00", "2024-02-03 12:00 AM"],
    ],
)
def test_dates(read, cells, written):
    column = read(table_of([*written, "NA"])).column("x")
    assert column.dated
    assert cells(column) == pytest.approx([days(2024, 1, 31), days(2024, 2, 3), None], abs=1e-9)


@pytest.mark.parametrize(
    "written", [["2023-12", "2024-02"], ["Dec 2023", "February 2024"], ["2023M12", "2024M02"]]
)
def test_months_are_their_first_days_and_keep_their_spelling(read, cells, written):
    table = read(table_of(written))
    assert cells(table.column("x")) == [days(2023, 12, 1), days(2024, 2, 1)]
    assert list(table.labels("x").levels) == table.to_polars()["x"].to_list() == written


@pytest.mark.parametrize("last", [2012, 2025])
def test_seasons_are_levels(read, cells, last):
    seasons = [f"{year}-{(year + 1) % 100:02}" for year in range(2001, last)]
    assert cells(read(table_of(seasons)).column("x")) == seasons
    assert cells(read(table_of(seasons[-1:])).labels("x", seasons)) == seasons[-1:]
    assert cells(read(table_of(["2011-12"])).column("x")) == [days(2011, 12, 1)]


@pytest.mark.parametrize(
    "spelling",
    [
        "{}. März 2024",
        "{}-Jan",
        "Mon Jan {} 10:00:00 2024",
        "2024-01-{:02} 10:00 EST",
        "ZAR {}.50",
    ],
)
def test_unread_dates_and_amounts_do_not_become_a_level_each(read, spelling):
    written = [spelling.format(day) for day in range(1, 29)]
    with pytest.raises(DataError, match=r"holds (dates|numbers), but.* in row 1 .*C\(x\)"):
        read(table_of([*written, "unknown"])).column("x")
    assert len(read(table_of(written)).labels("x").levels) == 28


def test_dates_as_numbers_need_a_telling_name(read, cells):
    table = read("date,OrderDate,sales_to_date,created_at\n45322,20240131,45322,45322.5\n")
    assert cells(table.column("created_at")) == [days(2024, 1, 31, 12)]
    assert cells(table.column("date")) == cells(table.column("OrderDate")) == [days(2024, 1, 31)]
    assert cells(table.column("sales_to_date")) == [45322]


def test_ambiguous_and_impossible_dates(read, cells):
    text = table_of(["01/02/2024", "03/04/2024"])
    with pytest.raises(DataError, match=r"01/02/2024.*--dates day-first"):
        read(text).column("x")
    assert cells(read(text, dates="month-first").column("x"))[0] == days(2024, 1, 2)
    with pytest.raises(DataError, match="year-first"):
        read(table_of(["24-01-31", "24-02-03"])).column("x")
    with pytest.raises(DataError, match='"2023-02-30" in row 2'):
        read(table_of(["2023-01-30", "2023-02-30", "2023-03-30"])).column("x")
    with pytest.raises(DataError, match="another way"):
        read(table_of(["31/01/2024", "01/31/2024"])).column("x")


@pytest.mark.parametrize(
    "levels",
    [["None", "Mild"], ["none", "some"], ["+", "-"], ["Na", "K"], ["Nan", "Bo"], ["unknown", "a"]],
)
def test_real_categories_are_not_missing(read, cells, levels):
    assert cells(read(table_of(levels, beside=["1", "NA"])).column("x")) == levels


@pytest.mark.parametrize(
    "levels", [["EU", "NA"], ["Europe", "NA"], ["wt", "null"], ["Calm", "NA"], ["10", "None", "20"]]
)
def test_doubtful_words_are_asked_about(read, cells, levels):
    with pytest.raises(DataError, match="--missing"):
        read(table_of(levels)).column("x")
    assert cells(read(table_of(levels), missing="").labels("x")) == levels
    assert cells(read(table_of(levels), missing=levels[1]).labels("x"))[1] is None


def test_markers_among_levels(read, cells):
    for levels in (["Male", "NA"], ["red", "NA"], ["Yes", "?"], ["Calm", "N/A"]):
        assert cells(read(table_of(levels)).column("x")) == [levels[0], None]
    assert cells(read(table_of(["Calm", "NA"], beside=["NA", "1"])).column("x")) == ["Calm", None]
    with pytest.raises(DataError, match="may be a level"):
        read(table_of(["EU", "NA"], beside=["NA", "1"])).column("x")


def test_a_models_levels_are_never_missing(read, cells):
    assert cells(read(table_of(["NA", "NA"])).labels("x", known=["EU", "NA"])) == ["NA", "NA"]
    assert cells(read(table_of(["EU", "NA"])).labels("x", known=["EU", "US"])) == ["EU", None]


def test_a_twin_of_a_models_level_is_not_a_new_one(read, cells):
    text, known = table_of(["PRO", "Basic"]), ["Basic", "Pro"]
    with pytest.raises(DataError, match=r'"PRO" and "Pro".*--case merge.*--case keep'):
        read(text).labels("x", known)
    assert cells(read(text, case="merge").labels("x", known)) == ["Pro", "Basic"]
    assert cells(read(text, case="keep").labels("x", known)) == ["PRO", "Basic"]
    assert cells(read(table_of(["YES", "n"])).labels("x", ["N", "yes"])) == ["yes", "N"]


def test_letter_case(read, cells):
    text = table_of(["Male", "male", " Male ", "Female"])
    with pytest.raises(DataError, match=r'"Male" and "male".*--case merge.*--case keep'):
        read(text).column("x")
    assert cells(read(text, case="merge").column("x")) == ["Male", "Male", "Male", "Female"]
    assert read(text, case="keep").column("x").levels == ("Female", "Male", "male")
    for slip in ("Low.", "Ｌｏｗ"):
        with pytest.raises(DataError, match="--case merge"):
            read(table_of(["Low", slip])).column("x")
    for genotypes in (["AA", "Aa", "aa"], ["T", "t"]):
        with pytest.raises(DataError, match="letter case"):
            read(table_of(genotypes)).column("x")


@pytest.mark.parametrize(
    ("written", "levels"),
    [
        (["Yes", "No", "YES", "Yes", "No"], ("No", "Yes")),
        (["TRUE", "False", "true", "TRUE", "FALSE"], ("false", "true")),
        (["Yes", "no", "Y", "Yes", "no"], ("no", "yes")),
        (["yes", "no", "1", "yes", "no"], ("no", "yes")),
        (["y", "n", "Y", "y", "N"], ("n", "y")),
    ],
)
def test_yes_and_no(read, cells, written, levels):
    table = read(table_of(written))
    assert table.column("x").levels == levels
    assert cells(table.numbers("x")) == [1, 0, 1, 1, 0]
