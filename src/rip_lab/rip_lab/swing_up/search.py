"""Gradient descent by finite differences along structured directions (arXiv 1805.07831)."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
import optax
from numpy.typing import NDArray
from scipy.linalg import hadamard

from rip_control.motions.pmtg import PARAMETERS, LawWeights
from rip_lab.swing_up.cases import Case
from rip_lab.swing_up.rollout import EPISODE_S, roll_out

Vector = NDArray[np.float32]
Directions = Callable[[np.random.Generator], NDArray[np.float64]]

_COUNT = 1 << (PARAMETERS - 1).bit_length()
_MINING_PERIOD, _MINING_S = 10, 5.0  # in iterations; a catch that takes longer counts as a failure


def hadamard_directions(random: np.random.Generator) -> NDArray[np.float64]:
    """Orthogonal columns of ±1. Each moves every weight, so no rollout measures little."""
    signs = random.choice((-1.0, 1.0), (PARAMETERS, 1))
    return np.asarray(signs * hadamard(_COUNT)[random.permutation(_COUNT)[:PARAMETERS]])


def gaussian_directions(random: np.random.Generator) -> NDArray[np.float64]:
    return random.standard_normal((PARAMETERS, _COUNT))


def coordinate_directions(_: np.random.Generator) -> NDArray[np.float64]:
    """As long as the others."""
    return np.asarray(np.eye(PARAMETERS, _COUNT) * np.sqrt(_COUNT))


class Search(NamedTuple):
    """An iteration tries each direction both ways, on the same few cases."""

    iterations: int
    cases_per_iteration: int = 12
    perturbation: float = 0.04
    learning_rate: float = 0.04
    directions: Directions = hadamard_directions
    episode_s: float = EPISODE_S
    hard_share: float = 0.0  # of the cases that are drawn from the failures, which are too rare

    @property
    def rollouts(self) -> int:
        return 2 * _COUNT * self.cases_per_iteration * self.iterations

    def steps(self, vector: Vector, cases: Case, random: np.random.Generator) -> Iterator[Vector]:
        """The weights after each iteration."""
        optimiser = optax.adam(
            optax.cosine_decay_schedule(self.learning_rate, self.iterations, 0.05), b1=0.8, b2=0.95
        )
        state, update = optimiser.init(vector), jax.jit(optimiser.update)
        count, chances = len(cases.total_lag), None
        for iteration in range(self.iterations):
            if self.hard_share and iteration % _MINING_PERIOD == 0:
                failed = np.isinf(roll_out(vector[:, None], cases, _MINING_S).caught_s[:, 0])
                chances = self.hard_share * failed + (1 - self.hard_share) * max(
                    failed.mean(), 1e-3
                )
                chances /= chances.sum()
            chosen = random.choice(count, self.cases_per_iteration, replace=False, p=chances)
            batch = jax.tree.map(lambda leaf: leaf[chosen], cases)  # noqa: B023
            directions = self.directions(random).astype(np.float32)
            size = self.perturbation * (1 - iteration / self.iterations / 2)
            tried = vector[:, None] + size * np.hstack([directions, -directions])
            costs_s = roll_out(tried, batch, self.episode_s).cost_s
            ahead, behind = np.split(np.mean(costs_s, axis=0), 2)
            change, state = update(directions @ (ahead - behind) / (2 * size * _COUNT), state)
            vector = vector + np.asarray(change)
            yield vector


def initial_vector(random: np.random.Generator) -> Vector:
    """With readouts of zero: the bare generator, at the pole's natural frequency."""
    vector = np.zeros(PARAMETERS, np.float32)
    for matrix in LawWeights.of(vector)[:2]:
        matrix[:] = random.normal(0, 0.4, matrix.shape)
    return vector
