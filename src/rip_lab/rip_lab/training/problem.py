"""What every method is given, and what it reports after each iteration."""

from dataclasses import dataclass, field

import numpy as np
from jax.tree_util import Partial

from rip_lab.training.config import TrainingConfig
from rip_lab.training.costs import Objective
from rip_lab.training.network import PolicyNetwork, initial_network
from rip_lab.twin.episodes import Episodes, StepNoise, draw_episodes, draw_step_noise
from rip_lab.twin.randomisation import Ranges
from rip_policy.latent_model import LatentModel


@dataclass(frozen=True)
class TrainingProblem:
    """The distribution of episodes, the generator that draws from it, and the settings."""

    ranges: Ranges
    random: np.random.Generator
    residual: Partial | None = None
    config: TrainingConfig = field(default_factory=TrainingConfig)

    @property
    def objective(self) -> Objective:
        return self.config.cost if self.ranges.holds_arm else self.config.reward

    def draw(self, ticks: int, count: int) -> tuple[Episodes, StepNoise]:
        episodes = draw_episodes(self.ranges, self.random, count)
        return episodes, draw_step_noise(self.random, ticks, count)

    def initial_network(self) -> PolicyNetwork:
        return initial_network(self.random, self.ranges.contract, self.config.network.hidden_pairs)


@dataclass(frozen=True)
class Checkpoint:
    """The network after one iteration."""

    stage: str
    network: PolicyNetwork
    latent_model: LatentModel | None = None  # then `network` is this for the reference rig
