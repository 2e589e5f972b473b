"""From draws of the centred parameters back to the unconstrained coordinates that gave them."""

import numpy as np

from credo.inference.bounds import Bounds
from credo.inference.parameters import Parameters
from credo.numerics.arrays import Floats
from credo.numerics.linalg.matrices import dense
from credo.regression.constraints import Parametrisation


def coordinates_of(parametrisation: Parametrisation, centred: Floats) -> tuple[Parameters, Floats]:
    """The parameters, with those that the draws leave on a bound pinned, and each draw's point."""
    (matrix, shift), parameters = parametrisation.to_centred, parametrisation.parameters
    matrix, endless = dense(matrix), np.isinf(centred[:, 0])
    sizes = np.hypot.reduce(matrix, axis=1, keepdims=True, initial=0.0)
    finite = np.where(endless[:, None], 0.0, centred - shift[:, None])
    values = np.asarray(np.linalg.solve(matrix / sizes, finite / sizes), np.float64)
    values[parametrisation.layout.index[endless]] = np.inf
    bounded = parameters.free[parameters.bounds.which].tolist()
    still = [at for at in bounded if np.allclose(values[at], values[at, 0], rtol=1e-12, atol=1e-12)]
    parameters = parameters.pinning({at: values[at, 0] for at in still})
    points, bounds, count = values[parameters.free], parameters.bounds, centred.shape[1]
    every = Bounds(bounds.low.repeat(count), bounds.high.repeat(count))
    points[bounds.which] = every.unconstrain(points[bounds.which].ravel(), 1e-12).reshape(-1, count)
    return parameters, points
