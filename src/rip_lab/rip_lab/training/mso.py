"""Meta Strategy Optimization (Yu, Tan, Bai, Coumans and Ha, arXiv 1909.12995).

Each round searches every flawed rig's latent by a few rollouts, as `rip adapt` does on a real one,
and then improves the policy at the latents found. Other rigs stay at their first latent, so that
the policy is good before any search too. The update is `refine`'s, where the paper uses ARS.
"""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from rip_lab.training import population, refine
from rip_lab.training.costs import HORIZON_TICKS, Objective, episode_loss, tick_cost
from rip_lab.training.latent_network import (
    LatentNetwork,
    LatentWeights,
    as_latent_model,
    at_latents,
    for_reference_rig,
    with_latent,
)
from rip_lab.training.network import PolicyNetwork, as_function, signals_of
from rip_lab.training.population import TrainingRig
from rip_lab.training.problem import Checkpoint, TrainingProblem
from rip_lab.twin.episodes import Episodes, PoleEncoder, StepNoise, draw_episodes, draw_step_noise
from rip_lab.twin.physics import Value
from rip_lab.twin.rollout import rollout
from rip_policy.latent import SEARCH_AXES, SEARCH_SIZE, Latent

# Rigs in each round. The flawed ones stay, with their latents, and the others are drawn afresh.
_REFERENCE, _SET_UP, _IDENTIFIED, _FLAWED = 64, 144, 32, 80
_EPISODES_PER_RIG, _BATCH = 16, 64
_CANDIDATES, _SEARCH_EPISODES, _SEARCH_STEP = 4, 4, 0.3
_OFFSET_PENALTY = 0.05  # on its square, so that an axis that does not matter stays put
_OFFSET_JITTER = 0.1  # a real search ends near the best latent, not on it
_NOISE_BANKS = 8
_ADAM = optax.scale_by_adam(b1=0.9, b2=0.99)
_LEARNING_RATES = LatentWeights(
    embedding=0.004, inner=0.015, log_gains=0.001, direct=0.0003, bias=0.003, outer=0.0003
)
_WARM_UP_STEPS = 20

_Array = NDArray[Any]


def train(problem: TrainingProblem, start: PolicyNetwork, rounds: int) -> Iterator[Checkpoint]:
    """`start` is a policy for the reference rig."""
    generator, objective = problem.random, problem.objective
    rng = random.Random(int(generator.integers(2**63)))
    network = with_latent(start, generator)
    optimiser_state = jax.tree.map(np.asarray, _ADAM.init(network.weights))
    flawed = [population.flawed_rig(rng) for _ in range(_FLAWED)]
    offsets = np.array([rig.offset for rig in flawed])
    noises = [draw_step_noise(generator, HORIZON_TICKS, _BATCH) for _ in range(_NOISE_BANKS)]
    bounds, step = np.zeros((2, SEARCH_AXES.shape[1])), 0
    for index in range(rounds):
        rigs = [
            *flawed,
            *[population.reference_rig()] * _REFERENCE,
            *(population.set_up_rig(rng) for _ in range(_SET_UP)),
            *(population.identified_rig(rng) for _ in range(_IDENTIFIED)),
        ]
        episodes = _draw(rigs, generator)
        first = np.array([rig.first_latent for rig in rigs])
        if index:  # before the first round, two of the axes do nothing
            offsets = _search(network, objective, episodes, noises, first, offsets, generator)

        latents = first.repeat(_EPISODES_PER_RIG, 0)
        found = offsets.repeat(_EPISODES_PER_RIG, 0)
        latents[: len(found)] += generator.normal(found, _OFFSET_JITTER).clip(-1, 1) @ SEARCH_AXES
        bounds = np.array([each(np.vstack([bounds, latents]), 0) for each in (np.min, np.max)])
        batches = generator.permutation(len(latents)).reshape(-1, _BATCH)
        for batch in batches:
            schedule = refine.cosine_schedule(step, rounds * len(batches), _WARM_UP_STEPS)
            step += 1
            network, optimiser_state = _update(
                *(network, optimiser_state, np.float32(latents[batch].T), _some(episodes, batch)),
                *(noises[step % _NOISE_BANKS], schedule, objective),
            )
        network = jax.tree.map(np.asarray, network)
        yield Checkpoint("MSO", for_reference_rig(network), as_latent_model(network, bounds))


def _draw(rigs: Sequence[TrainingRig], generator: np.random.Generator) -> Episodes:
    """One batch, with each rig's episodes together."""
    imu = PoleEncoder(*np.zeros((2, _EPISODES_PER_RIG), np.float32))

    def joined(*leaves: _Array) -> _Array:
        if leaves[0].ndim == 1:
            return np.concatenate(leaves)
        lines = np.zeros((max(map(len, leaves)), len(leaves), _EPISODES_PER_RIG), np.float32)
        for index, weights in enumerate(leaves):  # delay lines differ in depth
            lines[: len(weights), index] = weights
        return lines.reshape(len(lines), -1)

    drawn = [draw_episodes(rig.ranges, generator, _EPISODES_PER_RIG) for rig in rigs]
    alike = [each._replace(pole_encoder=each.pole_encoder or imu) for each in drawn]
    episodes: Episodes = jax.tree.map(joined, *alike)
    return episodes


def _some(episodes: Episodes, indices: _Array) -> Episodes:
    chosen: Episodes = jax.tree.map(lambda leaf: leaf[..., indices], episodes)
    return chosen


def _search(
    network: LatentNetwork,
    objective: Objective,
    episodes: Episodes,
    noises: Sequence[StepNoise],
    first: _Array,
    offsets: _Array,
    generator: np.random.Generator,
) -> _Array:
    """One step of random search from scores alone. A rig's candidates meet the same episodes."""
    steps = generator.normal(0, _SEARCH_STEP, (_CANDIDATES // 2, len(offsets), SEARCH_SIZE))
    candidates = (offsets + np.concatenate([steps, -steps])).clip(-1, 1)
    rigs = np.arange(len(offsets)).repeat(_SEARCH_EPISODES)
    chosen = rigs * _EPISODES_PER_RIG + np.arange(len(rigs)) % _SEARCH_EPISODES
    losses = np.zeros((_CANDIDATES, len(rigs)))
    for batch in np.arange(len(rigs)).reshape(-1, _BATCH):
        met = _some(episodes, chosen[batch])
        for loss, candidate in zip(losses, candidates, strict=True):
            latents = first[rigs[batch]] + candidate[rigs[batch]] @ SEARCH_AXES
            loss[batch] = _losses(network, np.float32(latents.T), met, noises[0], objective)
    scores = np.nan_to_num(losses, nan=10).reshape(_CANDIDATES, len(offsets), -1).mean(2)
    best = (scores + _OFFSET_PENALTY * (candidates**2).sum(2)).argmin(0)
    return np.asarray((offsets + candidates[best, np.arange(len(offsets))]) / 2)


@jax.jit
def _losses(
    network: LatentNetwork, latents: Value, episodes: Episodes, noise: StepNoise, cost: Objective
) -> Value:
    policy = as_function(*at_latents(network, latents))
    _, trajectory = rollout(
        lambda _, observation: policy(observation),
        *(episodes, noise),
        record=partial(tick_cost, cost, episodes),
    )
    # A fall costs for the rest of the episode what it cost as it happened.
    worst = (trajectory.alive * trajectory.recorded).max(0)
    return episode_loss(cost, jnp.where(trajectory.alive, trajectory.recorded, worst).mean(0))


@jax.jit
def _update(
    network: LatentNetwork,
    optimiser_state: Any,
    latents: Value,
    episodes: Episodes,
    noise: StepNoise,
    schedule: float,
    objective: Objective,
) -> tuple[LatentNetwork, Any]:
    modulated, gains = at_latents(network, latents)
    action_gradients, observations, _ = refine.action_gradients(
        as_function(modulated, gains), episodes, noise, None, objective
    )
    signals = jax.vmap(partial(signals_of, modulated, xp=jnp))(observations)
    by_linear_law = network.whitening @ (gains * (signals * action_gradients[:, None]).sum(0))
    norms = jnp.linalg.norm(by_linear_law, axis=0)
    # On a slow servo the same change of the weights moves the action less.
    sizes = jnp.exp(latents[Latent._fields.index("top_speed")])
    clipped = jnp.nan_to_num(action_gradients * refine.clip_scales(norms * sizes))
    observations = jnp.nan_to_num(observations)

    def surrogate_loss(weights: LatentWeights) -> Value:
        policy = as_function(*at_latents(network._replace(weights=weights), latents))
        return (jax.vmap(policy)(observations) * clipped).sum()

    gradient = jax.grad(surrogate_loss)(network.weights)
    updates, optimiser_state = _ADAM.update(gradient, optimiser_state)
    weights = jax.tree.map(
        lambda weight, update, rate: weight - schedule * rate * update,
        *(network.weights, updates, _LEARNING_RATES),
    )
    return network._replace(weights=weights), optimiser_state
