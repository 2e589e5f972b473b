"""``credo ratios``"""

from credo.cli import saved
from credo.cli.output import AsJson


def command(
    model: saved.SavedModel,
    prob: saved.ModelProb = None,
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
) -> None:
    """Odds ratios, or rate ratios for counts."""
    saved.deliver(saved.regression(model).ratios(prob), output, plot, as_json)
