"""Improves a policy that already balances, by gradients through the twin.

A falling episode's gradient grows without bound, so each episode's is found apart and clipped:
one backward pass gives the cost's gradient by every action, and the chain rule gives the weights'.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from rip_lab.training.costs import HORIZON_TICKS, Objective, episode_loss, log_cost, tick_cost
from rip_lab.training.network import PolicyNetwork, Weights, action_of, as_function
from rip_lab.training.problem import Checkpoint, TrainingProblem
from rip_lab.twin.environment import ResidualTorque
from rip_lab.twin.episodes import Episodes, StepNoise
from rip_lab.twin.physics import Value
from rip_lab.twin.rollout import rollout

_EPISODES = 64
_ADAM = optax.scale_by_adam(b1=0.8, b2=0.98)
_LEARNING_RATE = 0.013  # over the size of the actions
_LEARNING_RATE_SCALES = Weights(direct=1.0, inner=10.0, bias=10.0, outer=1.0)
_WARM_UP_ITERATIONS = 5
_CLIP_MEDIANS = 2.0
_DIVERGED_LOG_COST = 1.0  # above the first batch's; chance alone moves it by about 0.2


def train(
    problem: TrainingProblem, network: PolicyNetwork, iterations: int
) -> Iterator[Checkpoint]:
    """A run that diverges goes back to its best weights, and on at half the learning rate."""
    optimiser_state = initial_state = jax.tree.map(np.asarray, _ADAM.init(network.weights))
    tried: list[tuple[float, PolicyNetwork]] = []  # each with its batch's log cost
    # The features have unit size, so this is how large the actions are.
    peak_rate = _LEARNING_RATE * float(np.linalg.norm(network.weights.direct))
    for iteration in range(iterations):
        schedule = cosine_schedule(iteration, iterations, _WARM_UP_ITERATIONS)
        episodes, noise = problem.draw(HORIZON_TICKS, _EPISODES)
        updated, optimiser_state, cost = jax.block_until_ready(
            _update(
                *(network, optimiser_state, episodes, noise, schedule * peak_rate),
                *(problem.residual, problem.objective),
            )
        )
        tried.append((float(cost), network))
        network = updated
        if cost > tried[0][0] + _DIVERGED_LOG_COST:
            _, network = min(tried, key=lambda each: each[0])
            optimiser_state, peak_rate = initial_state, peak_rate / 2
        yield Checkpoint("refining", network)


def cosine_schedule(step: int, steps: int, warm_up_steps: int) -> float:
    """The learning rate's share of its peak. Unlike Optax's, it decays during warm-up too."""
    return (1 + math.cos(math.pi * step / steps)) / 2 * min((step + 1) / warm_up_steps, 1)


def action_gradients(
    policy: Callable[[Value], Value],
    episodes: Episodes,
    noise: StepNoise,
    residual: ResidualTorque | None,
    objective: Objective,
) -> tuple[Value, Value, Value]:
    """Each episode's gradient of the loss by each action, its observations and its mean cost."""

    def loss(perturbations: Value) -> tuple[Value, tuple[Value, Value]]:
        _, trajectory = rollout(
            lambda _, observation: policy(observation),
            *(episodes, noise, residual, perturbations),
            record=partial(tick_cost, objective, episodes),
        )
        cost = (trajectory.alive * trajectory.recorded).mean(0)
        return episode_loss(objective, cost).sum(), (trajectory.observation, cost)

    by_action, (observations, costs) = jax.grad(loss, has_aux=True)(jnp.zeros_like(noise.frame))
    return by_action, observations, costs


def clip_scales(norms: Value) -> Value:
    """For each episode's gradient. One that is not finite gets 0."""
    finite = jnp.isfinite(norms)
    limit = _CLIP_MEDIANS * jnp.median(jnp.where(finite, norms, jnp.inf))
    return jnp.where(finite, 1 / jnp.maximum(norms, limit), 0.0)


@jax.jit
def _update(
    network: PolicyNetwork,
    optimiser_state: Any,
    episodes: Episodes,
    noise: StepNoise,
    learning_rate: float,
    residual: ResidualTorque | None,
    objective: Objective,
) -> tuple[PolicyNetwork, Any, Value]:
    """Also gives the batch's log cost before the update."""
    by_action, observations, costs = action_gradients(
        as_function(network), episodes, noise, residual, objective
    )

    def surrogate_loss(weights: Weights, observations: Value, by_action: Value) -> Value:
        return action_of(network._replace(weights=weights), observations.T) @ by_action

    gradients = jax.vmap(jax.grad(surrogate_loss), (None, 2, 1))(
        network.weights, observations, by_action
    )
    scales = clip_scales(jnp.linalg.norm(gradients.direct, axis=1))
    gradient = jax.tree.map(lambda each: jnp.tensordot(scales, jnp.nan_to_num(each), 1), gradients)
    updates, optimiser_state = _ADAM.update(gradient, optimiser_state)
    weights = jax.tree.map(
        lambda weight, update, scale: weight - learning_rate * scale * update,
        *(network.weights, updates, _LEARNING_RATE_SCALES),
    )
    return network._replace(weights=weights), optimiser_state, jnp.nanmean(log_cost(costs))
