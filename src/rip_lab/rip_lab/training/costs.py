"""The objective in force, for one tick of the twin and for an episode."""

import jax
import jax.numpy as jnp

from rip_common.timing import TICK_S
from rip_lab.reward import EPISODE_STEPS, CostWeights, RewardWeights, holding_cost
from rip_lab.twin import environment
from rip_lab.twin.environment import EnvState
from rip_lab.twin.episodes import Episodes
from rip_lab.twin.physics import Value
from rip_lab.twin.ranges import ideal_reach_rad

HORIZON_TICKS = 1200
_NEGLIGIBLE_COST = 0.005

Objective = CostWeights | RewardWeights


jax.tree_util.register_pytree_node(  # so that other weights need no new compilation
    CostWeights,
    lambda weights: ([dict(weights)], None),
    lambda _, leaves: CostWeights.model_construct(**leaves[0]),
)
jax.tree_util.register_static(RewardWeights)


def tick_cost(weights: Objective, episodes: Episodes, before: EnvState, after: EnvState) -> Value:
    if isinstance(weights, RewardWeights):
        # The horizon's last quarter stands for the rest of the episode.
        rest = (after.tick > 0.75 * HORIZON_TICKS) * (EPISODE_STEPS - HORIZON_TICKS)
        weight = 1 + rest / (0.25 * HORIZON_TICKS)
        return weight * (1 - environment.reward(before, after, weights))
    reach_rad = ideal_reach_rad(episodes.physics.pole, episodes.top_speed_rad_s, jnp)
    # The first step is free: it saves a pole at the edge of reach.
    squared_change = (before.tick > 0) * (after.action - before.action) ** 2
    return holding_cost(
        after.motion.pole_rad / reach_rad,
        after.action,
        squared_change * (TICK_S / episodes.contract.period_s),  # as if spread over the period
        environment.arm_error_rad(episodes, after),
        2 * after.tick / HORIZON_TICKS,  # the arm may go anywhere at first
        jnp,
        weights,
    )


def episode_loss(weights: Objective, mean_cost: Value) -> Value:
    return mean_cost if isinstance(weights, RewardWeights) else log_cost(mean_cost)


def log_cost(mean_cost: Value) -> Value:
    """The logarithm makes a tenth off any episode's cost worth the same."""
    return jnp.log(mean_cost + _NEGLIGIBLE_COST)
