"""How often an A/B test that is looked at every day names a winner, rightly and wrongly."""

import numpy as np

import credo
from benchmarks.harness import Row
from credo.experiments.sequential import threshold

TESTS = 400


def conversions(rates, daily):
    def totals(rng, days):
        wins = rng.binomial(daily, rates, (days, len(rates))).cumsum(axis=0)
        for day, row in enumerate(wins, 1):
            yield credo.ab(dict(enumerate(zip(row, np.multiply(daily, day), strict=True))))

    return totals


def revenue(daily):
    def rows(rng, days):
        arms = np.tile(np.repeat([0, 1], daily), days)
        spent = (rng.random(len(arms)) < 0.1) * rng.lognormal(3, 1.5, len(arms))
        for end in sum(daily) * np.arange(1, days + 1):
            yield credo.ab({"arm": arms[:end], "spent": spent[:end]}, "spent", "arm")

    return rows


def winners(looks, days, tests=TESTS):
    """The shares of tests that ever have a winner: by a state file's rule, and by a plain 95%."""
    rng, bars = np.random.default_rng(0), [threshold(0.95, day + 1) for day in range(days)]
    leads = np.array([[max(t.p_best.values()) for t in looks(rng, days)] for _ in range(tests)])
    return (leads >= bars).any(axis=1).mean(), (leads >= 0.95).any(axis=1).mean()


def run():
    for case, looks, days in [
        ("equal rates, 14 looks", conversions([0.1, 0.1], [500, 500]), 14),
        ("equal rates, 60 looks", conversions([0.1, 0.1], [500, 500]), 60),
        ("equal rare rates, split 9 to 1, 14 looks", conversions([0.002] * 2, [900, 100]), 14),
        ("three equal rates, 14 looks", conversions([0.1] * 3, [500] * 3), 14),
        ("equal skewed revenue, split 9 to 1, 14 looks", revenue([450, 50]), 14),
    ]:
        ours, plain = winners(looks, days)
        yield Row(f"false winners: {case}", ours, plain, "95% at every look", "share")
    for looks in (1, 14):
        daily = credo.visitors_needed(0.1, 0.2, looks=looks) // 28
        ours, _ = winners(conversions([0.1, 0.12], [daily] * 2), 14)
        yield Row(f"power in 14 looks, at the size planned for {looks}", ours, unit="share")
