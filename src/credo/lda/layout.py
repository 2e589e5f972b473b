"""A map of the topics, by multidimensional scaling: those with words in common lie close."""

import numpy as np

from credo.lda.scores import overlaps
from credo.numerics.arrays import Floats
from credo.numerics.threads import serial_blas

_COVERED = 0.22  # The share of the map that the circles fill.
_WORK = 2e7  # Pairs × steps, for each of the two stages.


def circles(topic_word: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Centres and radii in the unit square. Areas go with the shares."""
    radii = np.sqrt(_COVERED * np.maximum(shares, 0.1 / len(shares)) / np.pi)
    if len(shares) == 1:
        return np.full((1, 2), 0.5), radii
    steps = int(np.clip(_WORK / len(shares) ** 2, 10, 300))
    with serial_blas():
        centres = _embedded(_ranked_distances(topic_word), steps)
        return _parted(centres, radii, steps), radii


def _ranked_distances(topic_word: Floats) -> Floats:
    """Among thousands of words all topics are about equally far apart, but the order tells."""
    k = len(topic_word)
    likeness = overlaps(topic_word, topic_word)
    np.fill_diagonal(likeness, np.inf)
    ranks = np.argsort(np.argsort(-likeness, axis=1, kind="stable"), axis=1)
    # In a plane, the nth nearest neighbour is about √n away.
    return np.asarray(np.sqrt((ranks + ranks.T) / (2 * k)))


def _gaps(centres: Floats) -> Floats:
    x, y = centres.T
    return np.asarray(np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2) + 1e-9)


def _pushed(centres: Floats, forces: Floats) -> Floats:
    """Σ over j of forces[i, j] × (centre i − centre j)."""
    return np.asarray(forces.sum(axis=1, keepdims=True) * centres - forces @ centres)


def _embedded(distances: Floats, steps: int) -> Floats:
    """Classical scaling, then steps that lower the stress, in which near pairs weigh most."""
    squares = distances**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    turn = np.arange(len(distances))  # Parts topics that start on one spot.
    centres = (
        vectors[:, -2:] * np.sqrt(np.abs(values[-2:])) + 1e-3 * np.c_[np.cos(turn), np.sin(turn)]
    )
    weights = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(steps):
        centres += 0.8 * _pushed(centres, weights * (distances / _gaps(centres) - 1))
    centres -= (centres.min(axis=0) + centres.max(axis=0)) / 2
    return np.asarray(0.5 + centres * 0.43 / np.abs(centres).max())


def _parted(centres: Floats, radii: Floats, steps: int) -> Floats:
    """Nudge overlapping circles apart, so that each can be read and clicked."""
    needed = 1.08 * (radii[:, None] + radii)
    np.fill_diagonal(needed, 0)
    margin = radii[:, None] + 0.01
    for _ in range(steps):
        centres = centres + _pushed(centres, np.maximum(needed / _gaps(centres) - 1, 0) / 2)
        centres = np.clip(centres, margin, 1 - margin)
    return centres
