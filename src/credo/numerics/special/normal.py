"""The standard normal tail by erfcx, and its inverse by Halley's method."""

import math

from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, at_least, log, polynomial, sqrt, where

ROOT_HALF = math.sqrt(0.5)
_ROOT_HALF_PI = math.sqrt(math.pi / 2)

# Interpolated at Chebyshev points in high precision: erfcx(x) / t in t - 1/2, with
# t = 4 / (x + 4); and z / erf(z / √2) in w - 3, with w = -log(1 - erf²) up to 6.
# fmt: off
_ERFCX = (
    0.27399891525012277, 0.4882743645404412, 0.7732087022652361, 1.081707662626393,
    1.3234063515124135, 1.3920874979273254, 1.2221042385121381, 0.8438417065263982,
    0.3911715636553731, 0.03596274396090379, -0.11649352947325269, -0.09052829939568484,
    -0.003721787430334817, 0.038628314681294365, 0.019222707402001066, -0.0116732500409045,
    -0.013835329762940071, 0.0024896342834892313, 0.008068535040448247, -0.00010848157844926493,
    -0.0040690156284444706, -0.00013878831375945403, 0.0013129946006413976,
)
_INVERSE = (
    2.2960351246249897, 0.34171699465347455, -0.008114948652276967, -0.0011825396095249017,
    0.00027585837047855335, -1.7983737330271173e-05, -2.4720482691269095e-06, 6.363754512915423e-07,
    -3.350092067998774e-08, -7.731728914248283e-09, 1.5709061813179087e-09, -4.4455877372289474e-11,
    -2.4506704212159386e-11, 3.820810799241419e-12, 8.847903098302591e-15, -7.559512173560418e-14,
    8.952390541084394e-15, 4.7948847846672745e-16, -2.2886192635431333e-16, 1.105007807969905e-17,
    2.839314959184629e-18, -2.3611267541476746e-19, -1.3485555694052369e-20,
)
# fmt: on


@jitable
def erfcx(x: Value) -> Value:
    """exp(x²) erfc(x), for x from 0 to infinity."""
    t = 4.0 / (x + 4.0)
    return t * polynomial(t - 0.5, _ERFCX)


@jitable
def normal_log_tail(z: Value) -> Value:
    """The log of the probability beyond ``z``, on its own side of 0."""
    return log(0.5 * erfcx(abs(z) * ROOT_HALF)) - 0.5 * z * z


@jitable
def normal_distance(inside: Value, log_outside: Value) -> Value:
    """The z ≥ 0 with probability ``inside`` between -z and z.

    ``log_outside`` is log(1 - inside). The first is exact near the centre, and the second far out.
    """
    w = -(log_outside + log(1.0 + inside))
    z = inside * polynomial(w - 3.0, _INVERSE)
    if anywhere(w > 6.0):
        depth = at_least(-log_outside, 6.0)
        far = sqrt(depth - log(math.pi * depth) * 0.5) / ROOT_HALF
        for _ in range(2):  # Halley's method on the log of the tail triples the digits each time.
            scaled = erfcx(far * ROOT_HALF)
            ratio = _ROOT_HALF_PI * scaled
            miss = log(scaled) - 0.5 * far * far + depth
            far = far + miss * ratio / (1.0 + 0.5 * miss * (1.0 - far * ratio))
        return where(w > 6.0, where(depth < math.inf, far, math.inf), z)
    return z
