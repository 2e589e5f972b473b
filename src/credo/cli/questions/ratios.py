"""``credo ratios``"""

from credo.cli import saved


def command(
    model: saved.SavedModel,
    deliver: saved.Delivery,
    prob: saved.ModelProb = None,
) -> None:
    """Odds ratios, or rate ratios for counts."""
    deliver(saved.regression(model).ratios(prob))
