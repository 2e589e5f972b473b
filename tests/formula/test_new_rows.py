import numpy as np
import pytest

from credo.data.read import as_chunks
from credo.data.table import as_table
from credo.errors import DataError, ParameterError
from credo.formula.design import Design
from tests.formula.matrices import assert_close, centred, example, learn

DATA = example()
NEW = DATA.iloc[:6].assign(b=["k", "new", "new", "m", "l", "?!"], c=[*"rs", "odd", "odd", *"tw"])


def shares(name):
    return DATA.k.groupby(DATA[name]).sum() / DATA.k.sum()


def averaged(encode):
    """The weighted average of the rows that have each fitted level in place of a new one."""
    known_b, known_c = NEW.b.isin(DATA.b), NEW.c.isin(DATA.c)
    return sum(
        p * q * encode(NEW.assign(b=NEW.b.where(known_b, b), c=NEW.c.where(known_c, c)))
        for b, p in shares("b").items()
        for c, q in shares("c").items()
    )


@pytest.mark.parametrize(
    "right",
    ["b + c", "0 + c + b", "b * c * x", "0 + b:c", "c:x + a:b", "C(c, ref='t') / z + 0 + b"],
)
def test_a_new_level_can_be_the_average_of_the_fitted_ones(right):
    design = Design.from_fields(learn(f"y ~ {right}", DATA, weights=["k"]).to_fields())
    found = centred(design, NEW, new_levels="average")
    assert_close(found, averaged(lambda rows: centred(design, rows)))


def test_a_varying_effect_of_a_new_level_is_averaged_too():
    design = learn("y ~ (b + c | a)", DATA, weights=["k"])

    def effects(rows):
        encoded = design.encode(as_table(rows), fitting=False, new_levels="average")
        return np.array(encoded.groups[0][1][1:])

    assert_close(effects(NEW), averaged(effects))


def test_a_model_saved_without_the_weights_of_levels_finds_them_or_says_so():
    def older(right):
        fields = learn(f"y ~ {right}", DATA, weights=["k"]).to_fields()
        return Design.from_fields(fields | {"level_weights": {}})

    design = older("0 + c + b * x")
    expected = averaged(lambda rows: centred(design, rows))
    assert_close(centred(design, NEW, new_levels="average"), expected)
    with pytest.raises(DataError, match="Fit it again"):
        centred(older("b:x"), NEW, new_levels="average")


def test_the_error_for_a_new_level_offers_the_other_rules():
    design = learn("y ~ b", DATA)
    with pytest.raises(DataError, match=r'"b" is "new" in row 2.*"empty".*"average"'):
        centred(design, NEW, new_levels="error")
    with pytest.raises(ParameterError, match="average"):
        centred(design, NEW, new_levels="averaged")


def test_the_report_says_which_rows_got_no_prediction_however_they_are_split():
    design = learn("y ~ x + b + (1 | c); sigma ~ z", DATA)
    new = NEW.assign(x=[np.nan, np.nan, 1, 1, 1, 1], z=[np.nan, 1, 1, 1, 1, 1])

    def encode(rows, rule="empty"):
        return design.encode(as_table(rows), fitting=False, new_levels=rule)

    whole = encode(new)
    assert np.flatnonzero(whole.kept).tolist() == [3, 4]
    assert whole.report == encode(new[:2]).report.merge(encode(new[2:]).report)
    assert whole.report.notes() == [
        '4 of 6 rows got no prediction: "x" is blank in 2 rows, "z" in 1; '
        '"b" has a new level in 3 rows.'
    ]
    report = encode(new, "average").report
    assert (report.unusable, report.averaged, len(report.notes())) == (2, {"b": 2}, 2)
    assert encode(DATA).report.notes() == []


@pytest.mark.parametrize("changes", [{"b": "l"}, {"k": 5, "x": 2.5}, {"x": np.arange(240.0)}])
def test_a_change_reaches_terms_and_offsets_but_moves_no_row_to_another_group(changes):
    design = learn("y ~ b * x + C(k) + offset(x) + (x | b:a) + (1 | k); sigma ~ (1 | b)", DATA)
    table = as_table(DATA)
    before = design.encode(table, fitting=False)
    found = design.encode(table, fitting=False, changes=changes)
    moved = design.encode(as_table(DATA.assign(**changes)), fitting=False)
    assert_close([found.dense, found.slots, found.offset], [moved.dense, moved.slots, moved.offset])
    for own, old, new in zip(found.groups, before.groups, moved.groups, strict=True):
        assert_close(own, (old[0], new[1]))
    assert_close(found.parts["sigma"].groups, before.parts["sigma"].groups)


def test_a_changed_column_need_not_be_in_the_table():
    design = learn("y ~ x + b", DATA)
    found = centred(design, DATA[["x"]], changes={"b": "m"})
    assert_close(found, centred(design, DATA.assign(b="m")))


def test_recounting_keeps_the_fixed_effects_and_can_learn_new_groups():
    first = DATA[DATA.c != "t"]
    design, whole = (learn("y ~ x + (1 | c:a); sigma ~ (1 | c)", own) for own in (first, DATA))
    later = design.recounted(design.count(as_table(DATA)), as_chunks(DATA))
    assert (later.rows_used, later.differing_column(whole.counts)) == (240, None)
    assert later.groups[0].levels == whole.groups[0].levels
    assert_close(later.parts["sigma"].groups[0].counts, whole.parts["sigma"].groups[0].counts)
    assert_close(later.sd[1] * (240 / 239) ** 0.5, first.x.std())
    assert_close(centred(later, first), centred(design, first))
