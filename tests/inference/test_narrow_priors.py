"""Narrow priors with heavy tails give the sd that quadrature does, or a failed verdict."""

import numpy as np
import pytest

import credo

NOISE = credo.Normal(0, 1).quantile((np.arange(100) + 0.5) / 100)
NOISE /= NOISE.std()


def by_estimate(y, prior):
    return credo.estimate(credo.Normal, y, priors={"mean": prior, "sd": credo.Flat()}, rng=0)


def by_regress(y, prior):
    priors = {"Intercept": prior, "sigma": credo.Flat()}
    return credo.regress("y ~ 1", {"y": y}, family="normal", priors=priors, rng=0)


FITS = [by_estimate, by_regress]


def exact(prior, centre):
    """With a flat prior on the noise, the likelihood of the mean is a Student-t's."""
    gaps = np.geomspace(1e-9, 1e3, 20_000)
    grid = np.unique(np.r_[-gaps, gaps, centre + np.linspace(-2, 2, 4000)])
    heights = prior.logpdf(grid) - 99 / 2 * np.log1p((grid - centre) ** 2)
    masses = np.exp(heights - heights.max()) * np.gradient(grid)
    mean = np.average(grid, weights=masses)
    return mean, np.average((grid - mean) ** 2, weights=masses) ** 0.5


@pytest.mark.parametrize("fitted", FITS)
@pytest.mark.parametrize(
    ("df", "scale", "centre"),
    [(7, 1e-3, 0.3), (7, 1e-3, 1.1), (7, 0.008, 0.9), (30, 0.005, 2.5), (0.3, 1e-3, 0.5)],
)
def test_the_spike_and_the_data_s_own_mode_are_both_drawn(fitted, df, scale, centre):
    fit = fitted(NOISE + centre, prior := credo.StudentT(df, 0, scale))
    mean, sd = exact(prior, centre)
    assert fit.diagnostics.ok
    assert fit["estimate"][0] == pytest.approx(mean, abs=4.5 * sd / fit.diagnostics.bulk_ess**0.5)
    assert fit["sd"][0] == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("fitted", FITS)
@pytest.mark.parametrize(("scale", "centre"), [(1e-3, 0.9), (1e-5, 1.5)])
def test_an_sd_that_rests_on_mass_too_rare_to_draw_fails_the_verdict(fitted, scale, centre):
    fit = fitted(NOISE + centre, prior := credo.StudentT(7, 0, scale))
    assert fit["sd"][0] < 0.8 * exact(prior, centre)[1]
    assert "too rare to draw" in fit.diagnostics.verdict


def test_a_very_heavy_tail_about_the_data_is_drawn_in_halves():
    fit = by_estimate(NOISE, prior := credo.StudentT(0.3, 0, 1e-3))
    assert fit.diagnostics.ok
    assert fit.sd["mean"] == pytest.approx(exact(prior, 0.0)[1], rel=0.1)


def test_a_heavy_tail_that_the_data_cut_off_is_left_alone():
    assert credo.estimate(
        credo.Normal, [1, 2, 4], priors={"sd": credo.HalfCauchy(1)}, rng=0
    ).diagnostics.ok
