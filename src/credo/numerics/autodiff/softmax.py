"""The log-softmax, a primitive of any number of inputs with the rule for its derivatives.

A graph would have a node for each pair of inputs, and would compile again for each number of them.
"""

from credo.numerics.autodiff.functions import FAR
from credo.numerics.jitable import jitable
from credo.numerics.primitives import Value, at_least, exp, log, where


@jitable
def log_softmax(
    data: Value, x: Value, hoisted: Value, gradient: Value, neg_hessian: Value
) -> Value:
    """The log probability of level ``data[0]``, where the first has 0 and the rest ``x``."""
    y, count = data[0], len(x)
    top, own = at_least(x[0], 0.0), 0.0
    for k in range(1, count):
        top = at_least(x[k], top)
    whole = exp(at_least(-top, -FAR))
    for k in range(count):
        gradient[k] = exp(at_least(x[k] - top, -FAR))
        whole = whole + gradient[k]
        own = where(y == k + 1.0, x[k], own)
    share = 1.0 / whole
    if neg_hessian is not None:
        for k in range(count):
            chance = gradient[k] * share
            for m in range(k):
                neg_hessian[k * count + m] = -chance * gradient[m] * share
            neg_hessian[k * count + k] = chance * (1.0 - chance)
    for k in range(count):
        gradient[k] = where(y == k + 1.0, 1.0, 0.0) - gradient[k] * share
    return own - top - log(whole)
