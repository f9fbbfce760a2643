"""The twin as a backend: a batch of episodes, of which one step is one compiled call.

A call costs time for each array that crosses it, so all that changes is packed into one array,
and all that does not into another. Each has a column for each episode.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.error import ResetNeeded
from jax.experimental.xla_metadata import set_xla_metadata
from numpy.typing import NDArray

from rip_common.rig import Rig
from rip_common.signals import shortest_angle
from rip_common.timing import TICK_S
from rip_gym.options import EnvOptions
from rip_gym.task import (
    ARM_LIMIT,
    CAUSES,
    FELL,
    NO_EPISODE,
    TIME_LIMIT,
    Array,
    Info,
    StepOutcome,
    Task,
)
from rip_lab.identification.residual import residual_of
from rip_lab.twin import environment
from rip_lab.twin.environment import EnvState, ResidualTorque
from rip_lab.twin.episodes import (
    RECIPE_TILT_RAD,
    Episodes,
    StepNoise,
    draw_episodes,
    draw_step_noise,
)
from rip_lab.twin.physics import Motion, Value
from rip_lab.twin.range_width import with_width
from rip_lab.twin.ranges import ranges_for

ENDINGS = ("", FELL, ARM_LIMIT, TIME_LIMIT)
# Of `Twins.outputs`.
REWARD_ROW, ENDING_ROW, INFO_ROWS = 0, 1, slice(2, 2 + len(Info._fields))
OBSERVATION_ROWS = slice(INFO_ROWS.stop, None)

_LEAST_DRAWN = 64  # episodes at a time, which costs no more than one
_NOISE_TICKS, _NOISE_VALUES = 512, 2**16  # at a time, at most
_RESET_TILT_RAD = math.radians(2)  # about what the rig's reset leaves


class Twins:
    """A batch of episodes. `use` a generator, and `restart` all, before the first `advance`."""

    def __init__(self, options: EnvOptions, rig: Rig, count: int) -> None:
        self.task, self._count = options.task(rig), count
        ranges = ranges_for(rig, options.preset, self.task.contract_on("reference"))
        self._ranges = with_width(
            replace(ranges, varied_tasks=False), rig, options.randomisation_width
        )
        self._is_published = options.preset == "published"
        usual_rad = RECIPE_TILT_RAD if self._is_published else _RESET_TILT_RAD
        tilt_rad = usual_rad if options.start_tilt_rad is None else options.start_tilt_rad
        self._start_share = tilt_rad / RECIPE_TILT_RAD
        self._residual = residual_of(rig.identified) if options.preset == "default" else None
        self._random = np.random.default_rng(0)
        self._spares = self._used = max(count, _LEAST_DRAWN)
        example = self._draw(1)
        self._program = _program(self.task, _Layout.of(example), count == 1)
        self._noise: list[Array] = []  # for the steps to come
        self._fixed: Value = None
        self._changing: Value = None
        self._spare: Value = None

    def use(self, random: np.random.Generator) -> None:
        if random is not self._random:
            self._random, self._used, self._noise = random, self._spares, []

    def restart(self, which: NDArray[np.bool_]) -> None:
        needed = int(np.count_nonzero(which))
        if self._used + needed > self._spares:
            episodes = _packed(self._draw(self._spares), np)
            self._spare = self._program.begin(episodes, self._inputs(1, self._spares))
            self._used = 0
        columns = np.where(which, self._used + which.cumsum() - 1, -1).astype(np.int32)
        self._used += needed
        if self._fixed is None:
            self._fixed, self._changing = (np.asarray(each)[:, columns] for each in self._spare)
        self._fixed, self._changing = _replaced((self._fixed, self._changing), self._spare, columns)

    def advance(self, actions: Array | float) -> None:
        if not self._noise:
            ticks, count = self._program.ticks, self._count
            steps = max(min(_NOISE_TICKS, _NOISE_VALUES // count) // ticks, 1)
            self._noise = list(self._inputs(steps * ticks, count).reshape(steps, ticks, -1, count))
        inputs = self._noise.pop(0)
        inputs[:, 4] = actions
        self._changing = self._program.step(self._fixed, self._changing, inputs, self._residual)

    def outputs(self) -> Array:
        """Read-only."""
        return np.asarray(self._changing)[: self._program.output_rows]

    def _inputs(self, ticks: int, count: int) -> Array:
        """For each tick, four rows of noise and one for the action."""
        inputs = np.zeros((ticks, 5, count), np.float32)
        inputs[:, :3], inputs[:, 3] = draw_step_noise(self._random, ticks, count)
        return inputs

    def _draw(self, count: int) -> Episodes:
        episodes, contract = draw_episodes(self._ranges, self._random, count), self.task.contract
        tilt_rad, rate_rad_s, _, arm_rate_rad_s = (self._start_share * x for x in episodes.start)
        if not self._is_published:
            # On its way up, as a swing-up hands it over, and no harder to catch than at rest.
            rising = 2 * self._random.random(count, np.float32)
            rate_rad_s -= rising * episodes.physics.pole.natural_frequency_rad_s * tilt_rad
        arm_rad = episodes.start.arm_rad
        start = Motion(tilt_rad + math.pi * contract.swings_up, rate_rad_s, arm_rad, arm_rate_rad_s)
        return episodes._replace(start=start, target_start_rad=arm_rad * contract.holds_arm)


class TwinBackend:
    def __init__(self, options: EnvOptions, rig: Rig) -> None:
        self._twins = Twins(options, rig, 1)
        self._is_over = True

    def reset(self, random: np.random.Generator | None = None, /) -> StepOutcome:
        if random:
            self._twins.use(random)
        self._twins.restart(np.ones(1, bool))
        return self._outcome()

    def step(self, action: float, /) -> StepOutcome:
        if self._is_over:
            raise ResetNeeded(NO_EPISODE)
        self._twins.advance(action)
        return self._outcome()

    def close(self) -> None:
        pass

    def _outcome(self) -> StepOutcome:
        column = self._twins.outputs()[:, 0]
        reward, index, *info, _ = column[: INFO_ROWS.stop].tolist()
        ending = ENDINGS[int(index)]
        self._is_over = bool(ending)
        observation = column[OBSERVATION_ROWS].copy()
        return StepOutcome(
            observation, reward, Info._make([*info, 0]), ending, CAUSES.get(ending, "")
        )


class _Layout(NamedTuple):
    """How to get a tree of arrays back from its packed form."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]  # without the batch

    @classmethod
    def of(cls, tree: Any) -> "_Layout":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(leaf.shape[:-1] for leaf in leaves))

    def unpacked(self, packed: Value) -> Any:
        rows = jnp.split(packed, np.cumsum([math.prod(shape) for shape in self.shapes[:-1]]))
        leaves = (each.reshape(*shape, -1) for each, shape in zip(rows, self.shapes, strict=True))
        return jax.tree.unflatten(self.structure, leaves)


def _packed(tree: Any, xp: Any = jnp) -> Value:
    return xp.concatenate([leaf.reshape(-1, leaf.shape[-1]) for leaf in jax.tree.leaves(tree)])


@jax.jit
def _replaced(current: Any, spare: Any, columns: Value) -> Any:
    """A column of -1 stays as it is."""
    return jax.tree.map(
        lambda old, new: jnp.where(columns < 0, old, new[:, columns]), current, spare
    )


def _as_one_kernel(function: Callable[..., Value]) -> Callable[..., Value]:
    """As `jax.jit`, which on a CPU would share some forty tiny kernels out among its threads.

    That takes three to five times as long. XLA does not document the attribute, so time it again
    when JAX's pin moves. Only for small arrays: one kernel cannot call the library for larger ones.
    """

    def inner(*arguments: Any) -> Value:
        with set_xla_metadata(xla_cpu_small_call=None, inlineable=None):
            return function(*arguments)

    def outer(*arguments: Any) -> Value:
        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
            return jax.jit(inner)(*arguments)

    return jax.jit(outer)


class _Program:
    """The compiled functions of one task."""

    def __init__(self, task: Task, episodes: _Layout, is_single: bool) -> None:
        self._task, self._episodes = task, episodes
        ticks_per_step = round(task.contract.period_s / TICK_S, 6)
        self.ticks, self._is_uneven = math.ceil(ticks_per_step), bool(ticks_per_step % 1)
        self.output_rows = INFO_ROWS.stop + task.contract.width
        self.begin = jax.jit(self._begin)
        self.step = _as_one_kernel(self._step) if is_single else jax.jit(self._step)

    def _begin(self, fixed: Value, inputs: Value) -> tuple[Value, Value]:
        episodes = self._episodes.unpacked(fixed)
        start = environment.reset(episodes)
        state, observation = environment.observe(episodes, start, _noise(inputs[0]))
        zero = jnp.zeros_like(state.tick)
        return fixed, _packed((zero, zero, self._info(episodes, state), observation, state))

    def _step(
        self, fixed: Value, changing: Value, inputs: Value, residual: ResidualTorque | None
    ) -> Value:
        task, episodes = self._task, self._episodes.unpacked(fixed)
        layout = _Layout.of(jax.eval_shape(environment.reset, episodes))
        before: EnvState = layout.unpacked(changing[self.output_rows :])

        def tick(carry: Any, given: Value) -> tuple[Any, None]:
            """The rig looks for an ending on every tick, too."""
            state, _, ending, is_done = carry
            state = environment.act(episodes, state, given[4], _noise(given), residual)
            state, observation = environment.observe(episodes, state, _noise(given))
            found = jnp.where(
                jnp.abs(state.motion.pole_rad) > task.fall_rad,
                ENDINGS.index(FELL),
                ENDINGS.index(ARM_LIMIT)
                * task.is_out_of_reach(state.motion.arm_rad - episodes.start.arm_rad),
            )
            is_due = environment.is_step(task.contract, state.tick)
            after = state, observation, jnp.where(ending > 0, ending, found), is_due
            if self._is_uneven:  # at such a rate, some steps are a tick shorter
                after = jax.tree.map(lambda old, new: jnp.where(is_done, old, new), carry, after)
            return after, None

        zero, observation = jnp.zeros_like(before.tick), changing[INFO_ROWS.stop : self.output_rows]
        start = before, observation, zero, zero > 0
        (after, observation, ending, _), _ = jax.lax.scan(tick, start, inputs)
        info, actions = (
            self._info(episodes, after),
            (after.action, before.action, before.earlier_action),
        )
        reward = task.reward(info, actions, ending > 0, jnp)
        is_over = (ending == 0) & (self._steps(after) >= task.steps)
        ending = jnp.where(is_over, ENDINGS.index(TIME_LIMIT), ending)
        return _packed((reward, ending, info, observation, after))

    def _steps(self, state: EnvState) -> Value:
        return jnp.round(state.tick * (TICK_S * self._task.contract.rate_hz))

    def _info(self, episodes: Episodes, state: EnvState) -> Info:
        contract, motion, zero = self._task.contract, state.motion, jnp.zeros_like(state.tick)
        if contract.swings_up:
            motion = motion._replace(pole_rad=shortest_angle(motion.pole_rad))
        time_s = self._steps(state) / contract.rate_hz
        return Info(*motion, motion.arm_rad - episodes.start.arm_rad, time_s, zero, zero)


_program = cache(_Program)  # environments that are alike share a compilation


def _noise(inputs: Value) -> StepNoise:
    return StepNoise(inputs[:3], inputs[3])
