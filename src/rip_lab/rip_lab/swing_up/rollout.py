"""Many sets of weights, each on the same few swing-ups, through the twin's physics."""

import math
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from rip_common.swing_scales import ARM_RATE_FILTER_S
from rip_common.timing import TICK_S
from rip_control.motions import pmtg
from rip_lab.swing_up.cases import DELAY_STEPS, STEP_S, Case
from rip_lab.twin import physics
from rip_lab.twin.physics import Drive, Motion, Value

EPISODE_S = 2.6

_FAILURE_S, _ROUGHNESS_S, _ENERGY_WEIGHT = 1.5, 0.015, 0.3
_MISS_S, _SPEED_S, _CRAMPED_S, _OVERRUN_S = 4.0, 0.5, 1.5, 10.0
_NEAR_MISS_S = 3.0
_CATCH_ROOM_RAD, _WORST_CATCH_S = 0.7, 2.5


def _dot(matrix: Value, vector: Value) -> Value:
    """As a loop, since XLA would otherwise compute each feature again for every row."""
    zero = jnp.zeros((len(matrix), *vector.shape[1:]))
    return jax.lax.fori_loop(0, len(vector), lambda i, sum_: sum_ + matrix[:, i] * vector[i], zero)


_ARRAYS = SimpleNamespace(
    **{
        name: getattr(jnp, name)
        for name in ("sin", "cos", "exp", "sqrt", "tanh", "clip", "maximum", "minimum")
    },
    stack=lambda values: jnp.stack(jnp.broadcast_arrays(*values)),
    split=list,
    tanh_all=jnp.tanh,
    dot=_dot,
)


class SwingUpOutcome(NamedTuple):
    """For each case, and each set of weights."""

    cost_s: Value  # the time taken, with what is wrong with the swing and the catch added
    caught_s: Value  # infinite if it never was


class _State(NamedTuple):
    motion: Motion
    drive: Drive
    arm_rate_rad_s: Value  # filtered
    generator: pmtg.Generator
    goals_rad_s: tuple[Value, ...]  # newest first
    poles_rad: tuple[Value, ...]
    rates_rad_s: tuple[Value, ...]
    outcome: SwingUpOutcome
    nearest: Value  # that it has come to a catch


@partial(jax.jit, static_argnames="seconds")
def roll_out(vectors: Value, cases: Case, seconds: float = EPISODE_S) -> SwingUpOutcome:
    """`vectors` is [parameter, set], and each of the results [case, set]."""
    weights = pmtg.LawWeights.of(vectors[:, None])
    case: Case = jax.tree.map(lambda leaf: leaf[:, None], cases)
    zero = jnp.zeros((len(cases.total_lag), vectors.shape[1]))
    start = Motion(*(each + zero for each in case.start))
    state = _State(
        start,
        Drive.cruising(case.physics.servo, zero),
        zero,
        pmtg.Generator(zero, zero, zero, zero),
        (zero,) * (DELAY_STEPS - 1),
        (start.pole_rad,) * (DELAY_STEPS - 1),
        (start.pole_rate_rad_s,) * (DELAY_STEPS - 1),
        SwingUpOutcome(zero, zero + jnp.inf),
        zero + jnp.inf,
    )
    times_s = STEP_S * jnp.arange(round(seconds / STEP_S))
    state, _ = jax.lax.scan(lambda *now: (_step(weights, case, *now), None), state, times_s)
    cost_s, caught_s = state.outcome
    failure_s = _FAILURE_S + jnp.tanh(abs(_energy(case, state.motion)) / (4 * case.scales.top_push))
    failure_s += _NEAR_MISS_S * jnp.sqrt(state.nearest)
    return SwingUpOutcome(cost_s + jnp.isinf(caught_s) * failure_s, caught_s)


def _step(weights: pmtg.LawWeights, case: Case, state: _State, time_s: Value) -> _State:
    motion, scales = state.motion, case.scales
    poles_rad = (motion.pole_rad, *state.poles_rad)
    rates_rad_s = (motion.pole_rate_rad_s, *state.rates_rad_s)
    pole_rad = _delayed(poles_rad, case.pole_delay_s) + case.pole_bias_rad
    below_rad, above_rad = pmtg.rooms_rad(motion.arm_rad, case.pumping_rad)
    reading = pmtg.Reading(
        jnp.sin(pole_rad),
        jnp.cos(pole_rad),
        _delayed(rates_rad_s, case.pole_delay_s) + case.rate_bias_rad_s,
        state.arm_rate_rad_s,
        below_rad,
        above_rad,
        *pmtg.rooms_rad(motion.arm_rad, case.travel_rad),
    )
    generator, goal_rad_s, to_catch = pmtg.step(
        weights, scales, reading, state.generator, STEP_S, _ARRAYS
    )
    goals_rad_s = (goal_rad_s, *state.goals_rad_s)
    # Holding a goal for a step is itself half a step's delay.
    goal_rad_s = _delayed(goals_rad_s, case.action_delay_s + (TICK_S - STEP_S) / 2)

    def tick(_: int, now: tuple[Motion, Drive]) -> tuple[Motion, Drive]:
        return physics.step(case.physics, *now, goal_rad_s)

    after, drive = jax.lax.fori_loop(0, round(STEP_S / TICK_S), tick, (motion, state.drive))
    weight = -math.expm1(-STEP_S / ARM_RATE_FILTER_S)
    moved_rad_s = (after.arm_rad - motion.arm_rad) / STEP_S
    arm_rate_rad_s = state.arm_rate_rad_s + weight * (moved_rad_s - state.arm_rate_rad_s)

    cost_s, caught_s = state.outcome
    is_caught = to_catch < 0
    overrun_rad = jnp.maximum(-jnp.minimum(below_rad, above_rad), 0)
    running_s = STEP_S * (
        1 + _ENERGY_WEIGHT * abs(_energy(case, motion)) + _OVERRUN_S * overrun_rad
    )
    running_s += _ROUGHNESS_S * (generator.action - state.generator.action) ** 2
    added_s = jnp.where(is_caught, _catch_cost_s(case, state), running_s)
    outcome = SwingUpOutcome(
        cost_s + jnp.isinf(caught_s) * added_s,
        jnp.minimum(caught_s, jnp.where(is_caught, time_s, jnp.inf)),
    )
    nearest = jnp.minimum(state.nearest, jnp.maximum(to_catch, 0))
    lines = goals_rad_s[:-1], poles_rad[:-1], rates_rad_s[:-1]
    return _State(after, drive, arm_rate_rad_s, generator, *lines, outcome, nearest)


def _delayed(line: tuple[Value, ...], delay_s: Value) -> Value:
    age = jnp.clip(delay_s / STEP_S, 0, len(line) - 1)
    return sum(jnp.maximum(1 - abs(age - index), 0) * each for index, each in enumerate(line))


def _push(case: Case, motion: Motion) -> Value:
    frequency_rad_s, coupling, _, _ = case.physics.pole
    return motion.arm_rate_rad_s * (coupling / frequency_rad_s)


def _energy(case: Case, motion: Motion) -> Value:
    """0 just reaches the top."""
    cos = jnp.cos(motion.pole_rad)
    rate = motion.pole_rate_rad_s / case.physics.pole.natural_frequency_rad_s
    return (rate + _push(case, motion) * cos) ** 2 / 2 + cos - 1


def _catch_cost_s(case: Case, state: _State) -> Value:
    """Any policy wants a pole that coasts to the top, on a calm arm that has room both ways."""
    motion, (frequency_rad_s, coupling, _, _) = state.motion, case.physics.pole
    push, top, lag = _push(case, motion), case.scales.top_push, case.total_lag
    coasting_rad, stretch_rad = _stopping_rad(case, state)
    tilt_rad = motion.pole_rad - math.tau * jnp.round(motion.pole_rad / math.tau)
    miss_rad = tilt_rad + motion.pole_rate_rad_s / frequency_rad_s + push - coupling * coasting_rad
    miss_rad *= jnp.exp(lag)
    resting_rad = motion.arm_rad + (push * lag + 2 * miss_rad) / coupling
    room_rad = jnp.minimum(*pmtg.rooms_rad(resting_rad, case.pumping_rad))
    unrest = push**2 + (2 * case.scales.ringing * coupling * stretch_rad) ** 2
    cost_s = (_MISS_S * miss_rad**2 + _SPEED_S * unrest) * (1 + 3 * case.scales.ringing**2) / top**2
    cost_s += _CRAMPED_S * jnp.maximum(1 - room_rad / _CATCH_ROOM_RAD, 0) ** 2
    return jnp.minimum(cost_s, _WORST_CATCH_S)


def _stopping_rad(case: Case, state: _State) -> tuple[Value, Value]:
    """How far the arm goes on if told to stop, and how far the servo's integral is wound up.

    The first is discounted as the pole feels it: the Laplace transform of the arm's speed, at the
    pole's natural frequency.
    """
    rig, servo, rate_rad_s = case.physics, case.physics.servo, state.motion.arm_rate_rad_s
    s = rig.pole.natural_frequency_rad_s
    inertia_kg_m2 = servo.armature_kg_m2 + rig.arm_inertia_kg_m2
    inertia_kg_m2 -= rig.pole_inertia_kg_m2 * rig.pole.coupling**2
    integral_duty, _, _ = state.drive.controller
    torque_nm = servo.stall_torque_nm * integral_duty
    loop_nm_s_rad = servo.stall_torque_nm * (servo.kp + servo.ki / s)
    on_its_way_rad = _delayed(state.goals_rad_s, case.action_delay_s / 2) * case.action_delay_s
    impulse_nm_s = inertia_kg_m2 * rate_rad_s + torque_nm / s + loop_nm_s_rad * on_its_way_rad
    return (
        impulse_nm_s / (inertia_kg_m2 * s + servo.damping_nm_s_rad + loop_nm_s_rad),
        (torque_nm - servo.damping_nm_s_rad * rate_rad_s) / (servo.stall_torque_nm * servo.ki),
    )
