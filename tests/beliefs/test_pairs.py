import inspect
import pickle
import pkgutil
from functools import reduce
from importlib import import_module

import numpy as np
import pytest

import credo
import credo.conjugate
from credo.conjugate.pair import ConjugatePair
from tests.beliefs.cases import ROWS, assert_same, cases

CASES = cases()
each_case = pytest.mark.parametrize("name", CASES)


def test_every_pair_in_the_package_has_a_case_for_each_prior():
    modules = pkgutil.iter_modules(credo.conjugate.__path__, "credo.conjugate.")
    found = {
        (kind, form)
        for module in modules
        for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass)
        if issubclass(kind, ConjugatePair) and not inspect.isabstract(kind)
        for form in kind.forms
    }
    pairs = [case.belief()._model.pair for case in CASES.values()]
    assert found == {(type(pair), pair.form) for pair in pairs}


@each_case
@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_bayes_rule_gives_the_evidence_at_any_parameter(name, offset):
    case = cases(offset)[name]
    weights = np.random.default_rng(0).uniform(0.1, 2, ROWS)
    belief = case.add(case.belief(), weights=weights)
    for seed in range(4):
        point = (case.prior if seed % 2 and not offset else belief.posterior).sample(rng=seed)
        likelihood = weights @ case.density(point)
        evidence = case.prior.logpdf(point) + likelihood - belief.posterior.logpdf(point)
        # At the offset, the posterior's own mean is rounded to 1e-7.
        assert belief.log_evidence == pytest.approx(evidence, rel=1e-6 if offset else 1e-10)
        values = point if isinstance(point, tuple) else [point]
        named = dict(zip(belief._model.pair.unknowns, values, strict=True))
        assert belief.log_likelihood(**named) == pytest.approx(likelihood, rel=1e-10)


@each_case
@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_at_once_equals_one_at_a_time_equals_merged_in_any_order(name, offset):
    case = cases(offset)[name]
    whole, singly, asked = case.add(case.belief()), case.belief(), case.belief()
    for row in range(ROWS):
        singly, asked = case.add(singly, row), case.add(asked, row)
        assert asked.rows == row + 1
    assert_same(whole, singly, offset)
    assert_same(whole, asked, offset)
    for seed in range(3):
        pieces = np.split(np.random.default_rng(seed).permutation(ROWS), [0, 1, 3, 14])
        parts = [case.add(case.belief(), rows) for rows in pieces]
        assert_same(whole, reduce(credo.Belief.merge, parts[:: (-1) ** seed]), offset)


@each_case
def test_the_predictive_is_the_ratio_of_evidences(name):
    case = CASES[name]
    before, after = case.add(case.belief(), slice(-1)), case.add(case.belief())
    predictive = before.predict(**{key: values[-1] for key, values in case.given.items()})
    gain = after.log_evidence - before.log_evidence
    assert predictive.logpdf(case.data[-1]) == pytest.approx(gain, abs=1e-11)


@each_case
def test_a_posterior_serves_as_the_next_prior(name):
    case = CASES[name]
    first, whole = case.add(case.belief(), slice(9)), case.add(case.belief())
    second = case.add(case.belief(prior=first.posterior), slice(9, None))
    assert first.log_evidence + second.log_evidence == pytest.approx(whole.log_evidence, rel=1e-12)
    assert case.belief().log_evidence == pytest.approx(0, abs=1e-12)


@each_case
@pytest.mark.parametrize("half_life", [None, 4])
def test_weights_are_repeated_rows(name, half_life):
    case, weights = CASES[name], np.arange(ROWS) % 4
    start = case.belief(half_life=half_life)
    assert_same(case.add(start, weights=weights), case.add(start, np.arange(ROWS).repeat(weights)))


@each_case
def test_forgetting_halves_a_weight_in_each_half_life(name):
    case = CASES[name]
    faded = case.add(case.belief(), weights=0.5 ** (np.arange(ROWS)[::-1] / 5))
    start = case.belief(half_life=5)
    assert_same(faded, case.add(start))
    assert_same(faded, reduce(case.add, range(ROWS), start))
    assert_same(faded, case.add(start, slice(7)).merge(case.add(start, slice(7, None))))


@each_case
@pytest.mark.parametrize("half_life", [None, 3])
def test_groups_learn_as_each_would_alone(name, half_life):
    case, rng = cases(1e6)[name], np.random.default_rng(1)
    by, weights = np.append(rng.choice([7, 3, 40], ROWS - 1), 5), rng.uniform(0.5, 2, ROWS)
    grouped = start = case.belief(half_life=half_life)
    for rows in (slice(2), slice(2, 2), slice(2, None)):
        grouped = case.add(grouped, rows, by=by[rows], weights=weights[rows])
    assert grouped.groups.tolist() == [3, 5, 7, 40]
    given, table = {key: values[0] for key, values in case.given.items()}, grouped.table()
    for at, group in enumerate(grouped.groups):
        alone = case.add(start, by == group, weights=weights[by == group])
        assert_same(alone, grouped[group], 1e6)
        assert grouped.log_evidence[at] == pytest.approx(alone.log_evidence, rel=1e-10)
        density = grouped.predict(**given).logpdf(case.data[0])[at]
        assert density == pytest.approx(alone.predict(**given).logpdf(case.data[0]), rel=1e-8)
        lines = table.filter(table["group"] == group)
        np.testing.assert_allclose(lines["upper"], alone.table()["upper"], rtol=1e-9)


@each_case
def test_jeffreys_posterior_is_the_likelihood_times_his_prior(name):
    case = CASES[name]
    labels = {"labels": range(3)} if isinstance(case.prior, credo.Dirichlet) else {}
    prior = "jeffreys-precision" if "precision" in name else "jeffreys"
    belief = case.add(case.belief(prior=prior, **labels))

    def log_prior(point):
        spread = point[1] if isinstance(point, tuple) else point
        if name in ("mean", "vector mean"):
            return 0.0
        if np.ndim(spread) == 2:
            return -2 * np.linalg.slogdet(spread)[1]
        if name in ("bernoulli", "binomial"):
            return -0.5 * np.log(point * (1 - point))
        return -np.log(spread).sum() * (0.5 if labels or name == "poisson" else 1)

    points = [belief.posterior.sample(rng=seed) for seed in range(4)]
    gaps = [log_prior(t) + case.density(t).sum() - belief.posterior.logpdf(t) for t in points]
    assert np.ptp(gaps) < 1e-10


@each_case
@pytest.mark.parametrize("by", [None, np.array(["b", "a"] * 12)[:ROWS]])
def test_a_saved_belief_carries_on(name, by, tmp_path):
    case = CASES[name]
    belief = case.add(case.belief(half_life=9), by=by)
    belief.save(tmp_path / "belief.credo")
    for copy in (credo.load(tmp_path / "belief.credo"), pickle.loads(pickle.dumps(belief))):
        assert repr(copy) == repr(belief)
        assert_same(belief.merge(copy), case.add(belief, by=by))


@each_case
def test_a_table_gives_what_arrays_give(name):
    case = CASES[name]
    table, roles = {}, {}
    for role, values in ({"column": case.data} | case.given).items():
        if values.ndim == 1:
            table[role], roles[role] = values, role
        else:
            roles[role] = [f"{role}{j}" for j in range(values.shape[1])]
            table |= dict(zip(roles[role], values.T, strict=True))
    table = {key: np.append(values, np.nan) for key, values in table.items()}
    belief = case.belief().update(table, **roles)
    assert_same(belief, case.add(case.belief()))
    assert "1 row with a missing value" in belief.summary()


@each_case
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("options", [{}, {"by": np.arange(ROWS) % 2}, {"half_life": 0.001}])
def test_a_value_that_is_no_number_is_named(name, bad, options):
    case = CASES[name]
    data = case.data.astype(float)
    data[4] = bad
    start = case.belief(half_life=options.get("half_life"))
    with pytest.raises(credo.DataError, match=f"{bad} at position 4"):
        case._replace(data=data).add(start, by=options.get("by"))
    with pytest.raises(credo.DataError, match=str(bad)):
        case._replace(data=data).add(start, 4)
