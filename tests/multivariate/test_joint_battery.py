"""Checks that every distribution of several numbers inherits.

A family is found among the public names, and its settings come from its parameters' domains.
Random checks allow 5 standard errors, so each gives a false alarm once in two million.
"""

import pickle
import pkgutil
from importlib import import_module

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import credo.distributions
from credo.data.chunks.base import Chunks
from credo.data.table import as_table
from credo.distributions.core.array_domains import MATRIX, SHARES
from credo.distributions.core.joint import Joint
from credo.numerics.threads import using_threads

for module in pkgutil.walk_packages(credo.distributions.__path__, "credo.distributions."):
    import_module(module.name)


def descendants(kind):
    return [found for child in kind.__subclasses__() for found in (child, *descendants(child))]


FAMILIES = [kind for kind in descendants(Joint) if kind.__name__ in credo.__all__]
DRAWS = 30_000

pytestmark = pytest.mark.parametrize("family", FAMILIES)


def settings(family, seed=0, size=3):
    rng = np.random.default_rng(seed)

    def value(name, domain):
        if domain is MATRIX:
            return np.cov(rng.normal(size=(size, 30))) + 0.3
        if domain is SHARES:
            return rng.dirichlet(np.full(size, 9.0))
        if name in ("n", "df"):
            return 16.0 + (name == "df") * rng.random()
        return rng.uniform(3, 4, (size,) * domain.rank) + 5 * (name == "shape")

    return {name: value(name, domain) for name, domain in family.parameters.items()}


def parts(value):
    return value if isinstance(value, tuple) else (value,)


def flat(value, lead=1):
    return np.concatenate([np.reshape(p, (*np.shape(p)[:lead], -1)) for p in parts(value)], -1)


def shaped(rows, like):
    cuts = np.cumsum([np.size(part) for part in parts(like)])[:-1]
    split = zip(np.split(rows, cuts, axis=-1), parts(like), strict=True)
    value = tuple(cells.reshape(len(rows), *np.shape(part)) for cells, part in split)
    return value if isinstance(like, tuple) else value[0]


def agrees(values, expected):
    error = values.std(axis=0) / np.sqrt(len(values))
    assert (abs(values.mean(axis=0) - expected) <= 5 * error).all()


def test_the_density_adds_up_to_one(family):
    d = family(**settings(family, size=2))
    rows = flat(d.sample(2000, rng=1))
    if d.discrete:
        assert d.pmf(np.indices((17, 17)).reshape(2, -1).T).sum() == pytest.approx(1, 1e-13)
        return
    # Sample the cells that are free from a wide Student-t, and work out the others from them.
    free = [i for i in range(rows.shape[1]) if rank(rows[:, : i + 1]) > rank(rows[:, :i])]
    cells = np.column_stack([np.ones(2000), rows[:, free]])
    link = np.linalg.lstsq(cells, rows)[0].round(6)
    proposal = stats.multivariate_t(cells.mean(0)[1:], np.cov(cells[:, 1:].T), df=3, seed=2)
    z = proposal.rvs(DRAWS).reshape(DRAWS, -1)
    weights = d.pdf(shaped(link[0] + z @ link[1:], d.mean)) / proposal.pdf(z)
    assert weights.std() < 3
    agrees(weights, 1)


def rank(columns):
    return np.linalg.matrix_rank(columns - columns[0], 1e-8) if columns.size else 0


def test_draws_match_moments_entropy_and_divergence(family):
    d, other = family(**settings(family)), family(**settings(family, 1))
    x = d.sample(DRAWS, rng=3)
    agrees(flat(x), flat(d.mean, 0))
    agrees((flat(x) - flat(d.mean, 0)) ** 2, flat(d.sd, 0) ** 2)
    for draws, mean, cov in zip(parts(x), parts(d.mean), parts(d.cov), strict=True):
        gaps = flat(draws - mean)
        agrees(flat(gaps[:, :, None] * gaps[:, None, :]), np.ravel(cov))
    agrees(-d.logpdf(x), d.entropy())
    agrees(d.logpdf(x) - other.logpdf(x), d.kl(other))
    assert d.kl(d) < 1e-12
    assert d.logpdf(x).max() <= d.logpdf(d.mode) + 1e-12


def test_expect_gives_the_mean(family):
    d = family(**settings(family, size=2))
    means = parts(d.mean)
    axes = [tuple(range(-np.ndim(mean), 0)) for mean in means]
    got = d.expect(lambda *value: sum(map(np.sum, value, axes)))
    assert got == pytest.approx(sum(map(np.sum, means)), 2e-4)


def test_marginals_match_the_draws(family):
    d = family(**settings(family))
    x, one = d.sample(DRAWS, rng=4), d.marginal(1)
    if isinstance(x, tuple):
        for draws, marginal in zip(x, (d.marginal(0), one), strict=True):
            agrees(-marginal.logpdf(draws), marginal.entropy())
        return
    values = x[(slice(None), *[1] * len(d.event_shape))]
    for q in (0.1, 0.6):
        assert d.quantile(q)[1] == pytest.approx(one.quantile(q))
        agrees(values <= one.quantile(q), one.cdf(one.quantile(q)))
    assert d.marginal([1, 2]).marginal(0).sd == pytest.approx(one.sd)


def test_a_batch_is_its_members(family):
    each = [settings(family, seed) for seed in range(4)]
    for varied in [list(each[0]), *([name] for name in each[0] if name != "loc")]:
        members = [family(**each[0] | {name: own[name] for name in varied}) for own in each]
        batch = family(**each[0] | {name: np.array([own[name] for own in each]) for name in varied})
        x = batch.sample(5, rng=0)
        assert flat(x, 2).shape[:2] == batch.logpdf(x).shape == (5, 4)
        for i, member in enumerate(members):
            own = shaped(flat(x, 2)[:, i], member.mean)
            np.testing.assert_allclose(batch.logpdf(x)[:, i], member.logpdf(own), 1e-12)
            assert batch.entropy()[i] == pytest.approx(member.entropy(), 1e-12)
            assert batch.kl(members[0])[i] == pytest.approx(member.kl(members[0]), abs=1e-11)
            for name in ("mean", "var", "cov", "mode"):
                got, want = getattr(batch, name), getattr(member, name)
                np.testing.assert_allclose(flat(got)[i], flat(want, 0), 1e-12)


def test_a_fit_is_the_maximum_with_any_parameter_fixed(family):
    truth = settings(family)
    x = family(**truth).sample(3000, rng=5)
    least = family(**truth).logpdf(x).sum()
    for fixed in [{}, *({name: value} for name, value in truth.items()), truth]:
        fitted = family.fit(x, **fixed)
        found = {name: getattr(fitted, name) for name in truth}
        best = fitted.logpdf(x).sum()
        assert -1e-9 <= 2 * (best - least) < stats.chi2(11).isf(5e-7)
        for name, value in found.items():
            if name in fixed:
                np.testing.assert_allclose(value, fixed[name], 1e-14)
                continue
            # At a maximum, small steps either way lose equal amounts.
            step = 1e-4 * (settings(family, 1)[name] - value)
            ends = [family(**found | {name: value + s}).logpdf(x).sum() for s in (step, -step)]
            assert abs(ends[0] - ends[1]) <= 2e-3 * (2 * best - sum(ends)) + 1e-10


def test_weights_repeats_and_chunks_give_one_fit(family):
    d = family(**settings(family))
    rows, weights = flat(d.sample(300, rng=6)), np.arange(300) % 4
    columns = {f"c{i}": cells for i, cells in enumerate(rows.T)} | {"w": weights}
    table = as_table(columns)
    cuts = [slice(0, 0), slice(0, 1), slice(1, 2), slice(2, 300)]
    fits = [
        family.fit(shaped(rows.repeat(weights, axis=0)[::-1], d.mean)),
        family.fit(shaped(rows, d.mean), weights),
        family.fit(Chunks([table.take(cut) for cut in cuts], table.names), "w"),
    ]
    for name in family.parameters:
        for fit in fits[1:]:
            np.testing.assert_allclose(getattr(fit, name), getattr(fits[0], name), 1e-7)


def test_bad_values_are_named_and_nan_stays_nan(family):
    good = settings(family)
    for name, value in good.items():
        with pytest.raises(credo.ParameterError, match=f"{name} must .* nan"):
            family(**good | {name: np.where(np.ones_like(value), np.nan, value)})
    d = family(**good)
    rows = flat(d.sample(50, rng=0)).astype(float)
    rows[1, 0], rows[2, 0] = np.nan, np.inf
    density = d.pdf(shaped(rows, d.mean))
    assert density[0] > 0
    np.testing.assert_array_equal(density[1:3], [np.nan, 0])
    with pytest.raises(credo.DataError, match="inf at position 0"):
        family.fit(shaped(rows[2:], d.mean))
    with pytest.raises(credo.ParameterError, match="no parameter"):
        family.fit(d.sample(50, rng=0), unknown=1)
    assert d.logpdf(d.sample(0)).shape == (0,)


def test_it_saves_loads_and_plots(family, tmp_path):
    d = family(**settings(family))
    d.save(tmp_path / "d.credo")
    for again in (credo.load(tmp_path / "d.credo"), pickle.loads(pickle.dumps(d))):
        assert again == d
        np.testing.assert_array_equal(flat(again.sample(3, rng=0)), flat(d.sample(3, rng=0)))
    figure = d.plot(d.sample(20, rng=0)).figure
    assert any(ax.has_data() for ax in figure.axes)
    pyplot.close(figure)


def test_large_input_does_not_depend_on_threads(family):
    d = family(**settings(family))
    results = []
    for threads in (1, 2):
        with using_threads(threads):
            results.append(d.logpdf(x := d.sample(DRAWS, rng=0)))
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0][:9], d.logpdf(shaped(flat(x)[:9], d.mean)), 1e-11)
