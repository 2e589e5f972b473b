"""How often the default 95% intervals of effects hold the population's effect, in group designs.

The target is 93% to 97%. ``CREDO_SIMULATIONS`` sets the number of tables for each design, and 2,000
give each figure a standard error of 0.5 points.
"""

import os

import numpy as np
from scipy import special

import credo
from benchmarks.harness import Row

START, EFFECT, SD, ROWS = -0.3, 0.8, 0.7, 240
DESIGNS = {
    "nested": "y ~ t + (1 | g) + (1 | g:h)",
    "crossed": "y ~ t + (1 | g) + (1 | h)",
    "varying slopes": "y ~ t + (1 + t | g)",
}


def simulated(design, family, rng):
    """Twenty groups, and the true effect of t. Where it has no slope, t is set for whole groups."""
    g, row = np.divmod(np.arange(ROWS), 12)
    t = row % 2 if design == "varying slopes" else g % 2
    h = row // 4 if design == "nested" else row
    first, second = rng.normal(0, SD, (2, 60))
    other = {"nested": second[3 * g + h % 3], "crossed": second[h], "varying slopes": second[g] * t}
    eta = START + EFFECT * t + first[g] + other[design]
    if family == "normal":
        return {"y": rng.normal(eta), "t": t, "g": g, "h": h}, EFFECT
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    sds = SD * np.sqrt([[1 if design == "varying slopes" else 2], [2]])
    without, with_ = special.expit([[START], [START + EFFECT]] + sds * nodes) @ weights
    return {"y": 1 * (rng.logistic(eta) > 0), "t": t, "g": g, "h": h}, (
        with_ - without
    ) / weights.sum()


def run():
    count, rng, every = int(os.environ.get("CREDO_SIMULATIONS", 200)), np.random.default_rng(0), []
    for family in ("normal", "logistic"):
        for design, formula in DESIGNS.items():
            held = []
            for _ in range(count):
                table, truth = simulated(design, family, rng)
                found = credo.regress(formula, table, family=family, rng=rng).effects("t")
                held.append(found["lower"][0] <= truth <= found["upper"][0])
            every += held
            yield Row(f"{design}, {family}, {count:,} tables", 100 * np.mean(held), unit="%")
    yield Row(f"all {len(every):,} tables", 100 * np.mean(every), unit="%")
