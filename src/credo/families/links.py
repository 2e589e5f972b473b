"""Link functions, which take a parameter to the scale of its linear predictor."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from credo.numerics.autodiff.functions import logistic
from credo.numerics.jitable import jitable
from credo.numerics.primitives import Value, exp, expm1, where
from credo.numerics.special.normal import ROOT_HALF, erfcx


class Link(NamedTuple):
    """``inverse`` is jitable. ``unit`` is the size on this scale of a change of 1 in log odds."""

    name: str
    forward: Callable[[float], float]
    inverse: Callable[[Value], Value]
    unit: float = 1.0

    def traced(self, eta: Value) -> Value:
        """The inverse, in the form that a log density takes."""
        return logistic(eta) if self is LOGIT else self.inverse(eta)


@jitable
def _same(eta: Value) -> Value:
    return eta


@jitable
def _exp(eta: Value) -> Value:
    return exp(eta)


@jitable
def _logistic(eta: Value) -> Value:
    odds = exp(-abs(eta))
    return where(eta > 0.0, 1.0, odds) / (1.0 + odds)


@jitable
def _normal_cdf(eta: Value) -> Value:
    tail = 0.5 * erfcx(abs(eta) * ROOT_HALF) * exp(-0.5 * eta * eta)
    return where(eta > 0.0, 1.0 - tail, tail)


@jitable
def _gumbel_cdf(eta: Value) -> Value:
    return -expm1(-exp(eta))


def _cloglog(p: float) -> float:
    return float(np.log(-np.log1p(-p)))


def _logit(p: float) -> float:
    return float(np.log(p) - np.log1p(-p))


def _probit(p: float) -> float:
    return NormalDist().inv_cdf(p)


IDENTITY = Link("identity", _same, _same)
LOG = Link("log", np.log, _exp)
LOGIT = Link("logit", _logit, _logistic)
PROBIT = Link("probit", _probit, _normal_cdf, unit=1 / 1.6)
CLOGLOG = Link("complementary log-log", _cloglog, _gumbel_cdf)
