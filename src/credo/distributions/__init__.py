"""Probability distributions, one to a file, and what they share.

The rules of arithmetic name the families, whose base class only declares that there are rules.
They are joined here, which runs before any distribution can be made.
"""

from credo.distributions.core.operators import RandomVariable
from credo.distributions.derived import arithmetic

RandomVariable._algebra = arithmetic
