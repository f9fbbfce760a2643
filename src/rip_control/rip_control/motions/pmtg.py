"""The swing-up's law: a policy that modulates a trajectory generator (PMTG, arXiv 1910.02812).

The generator rocks the arm as a sinusoid. A small network sets its amplitude, frequency and phase,
and adds a correction. It is written once, for the robot's floats, the twin's arrays and ONNX.

Units are those of `rip_common.swing_scales`. The pole's momentum is the rate that it would have if
the arm stopped dead.
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from rip_common.arm_range import Braking
from rip_common.swing_scales import Scales
from rip_common.velocity_pi import Value, clip_float

_LOSS_RATE, _LOSS_RATE_PER_GIVE = 1.2, 7.2
_UNREST = 2.0
_LATER_BRAKING = 6.0
_EVEN, _ODD, _HIDDEN = 15, 9, 7

FLOATS = SimpleNamespace(
    **vars(math)
    | {
        "clip": clip_float,
        "maximum": max,
        "minimum": min,
        "stack": np.array,
        "dot": np.dot,
        "tanh_all": np.tanh,
        "split": np.ndarray.tolist,
    }
)


class LawWeights(NamedTuple):
    """The network. A mirrored swing flips the odd features and the correction, and nothing else."""

    even: Value
    odd: Value
    modulation: Value
    direct_modulation: Value
    correction: Value
    direct_correction: Value
    speed_loop: Value  # how far its gains are from where learning starts

    @classmethod
    def of(cls, vector: Value) -> "LawWeights":
        """From `PARAMETERS` numbers along the first axis."""
        matrices, start = [], 0
        for rows, columns in _SHAPES:
            part = vector[start : start + rows * columns]
            matrices.append(part.reshape(rows, columns, *vector.shape[1:]))
            start += rows * columns
        return cls(*matrices)


_SHAPES = (
    *((_HIDDEN, _EVEN), (_HIDDEN, _ODD), (3, _HIDDEN), (3, _EVEN), (1, _HIDDEN), (1, _ODD)),
    (1, 6),
)
PARAMETERS = sum(rows * columns for rows, columns in _SHAPES)


class Reading(NamedTuple):
    """What the law sees, on a rig of the reference handedness."""

    sin_pole: Value
    cos_pole: Value
    pole_rate_rad_s: Value
    arm_rate_rad_s: Value  # filtered
    room_below_rad: Value  # to the ends of the pumping range
    room_above_rad: Value
    travel_below_rad: Value  # to the ends of the arm's whole range
    travel_above_rad: Value


def rooms_rad(arm_rad: Value, range_rad: tuple[Value, Value]) -> tuple[Value, Value]:
    """Below and above the arm."""
    return arm_rad - range_rad[0], range_rad[1] - arm_rad


class Generator(NamedTuple):
    """The law's state. It starts at zero."""

    phase_rad: Value = 0.0
    action: Value = 0.0  # the arm's wanted speed, as a share of the top one
    loss: Value = 0.0  # to friction that the rig file lacks, as shown by swings that fall short
    owed_rad: Value = 0.0  # how far the arm has been told to go, and has not yet gone


class _Features(NamedTuple):
    even: list[Value]
    odd: list[Value]
    to_catch: Value
    shortfall: Value  # of energy, near the top
    surplus: Value  # of energy, from -1 to 1
    pumping_torque: Value  # the way that a torque mends it


def step(
    weights: LawWeights,
    scales: Scales,
    reading: Reading,
    state: Generator,
    step_s: Value,
    xp: Any = FLOATS,
) -> tuple[Generator, Value, Value]:
    """The next state, the servo's goal, and how far off the catch is: under 0, it has come."""
    overrun, *gains = weights.speed_loop[0]
    # The servo's integral holds the arm like a spring. Its stretch, beyond what a steady speed
    # needs, is the torque that speeds the arm up, and is known here with no delay.
    stretch_rad = state.owed_rad - reading.arm_rate_rad_s * scales.trail_s
    features = _features(scales, reading, state, stretch_rad * scales.coupling, overrun, xp)
    even, odd = xp.stack(features.even), xp.stack(features.odd)
    shared, mirrored = xp.dot(weights.even, even), xp.dot(weights.odd, odd)
    one, other = xp.tanh_all(shared + mirrored), xp.tanh_all(shared - mirrored)
    amplitude, frequency, shift_rad = xp.split(
        xp.dot(weights.modulation, one + other) + xp.dot(weights.direct_modulation, even)
    )
    (correction,) = xp.split(
        xp.dot(weights.correction, one - other) + xp.dot(weights.direct_correction, odd)
    )
    pumping = xp.clip(1 + amplitude, 0.0, 3.0) * xp.cos(state.phase_rad + shift_rad)
    turned_rad = xp.clip(1 + frequency, 0.0, 3.0) * scales.frequency_rad_s * step_s
    loss_rate = (_LOSS_RATE + _LOSS_RATE_PER_GIVE * scales.give) * scales.frequency_rad_s
    state = Generator(
        state.phase_rad + turned_rad,
        xp.clip(pumping + correction, -1.0, 1.0),
        xp.clip(state.loss + features.shortfall * (loss_rate * step_s), 0.0, 1.0),
        state.owed_rad,
    )
    rate_rad_s, stretch_rad_s = reading.arm_rate_rad_s, stretch_rad * scales.frequency_rad_s
    goal_rad_s = xp.clip(
        _goal_rad_s(gains, scales, reading, state, features, stretch_rad_s, xp),
        0 - _fastest(scales, reading.room_below_rad, reading.travel_below_rad, 0 - rate_rad_s, xp),
        _fastest(scales, reading.room_above_rad, reading.travel_above_rad, rate_rad_s, xp),
    )
    # The stretch is slowly forgotten, since the servo's gain and its saturation are not known.
    owed_rad = state.owed_rad + (goal_rad_s - rate_rad_s - stretch_rad_s) * step_s
    return state._replace(owed_rad=owed_rad), goal_rad_s, features.to_catch


def _goal_rad_s(
    gains: list[Value],
    scales: Scales,
    reading: Reading,
    state: Generator,
    features: _Features,
    stretch_rad_s: Value,
    xp: Any,
) -> Value:
    """A speed loop round the servo's own. On a rigid servo, the goal is just the wanted speed."""
    stiffening, damping, boost, yielding, effort = gains
    wanted_rad_s, rate_rad_s = state.action * scales.top_goal_rad_s, reading.arm_rate_rad_s
    softness, give = scales.softness, scales.give
    stiffened = (wanted_rad_s - rate_rad_s) * (6 * ((1 + stiffening) * softness) ** 2)
    damped = stretch_rad_s * (3 * (1 + damping) ** 2 * softness + 2 * give)
    # A heavy pole whips the arm round as it passes the bottom, and to resist that drains the swing.
    driven = (
        wanted_rad_s * (3 + 2 * boost)
        + features.pumping_torque * (1.35 * scales.frequency_rad_s)
        + rate_rad_s * (1 - reading.cos_pole) * (2 + 4 * yielding)
    )
    stalled = state.loss * xp.maximum(0 - features.surplus, 0.0)
    urgency = 1 + stalled * (15 * (1 + effort) ** 2 * give)
    return (wanted_rad_s + stiffened - damped + driven * give) * urgency


def _fastest(
    scales: Scales, room_rad: Value, travel_rad: Value, speed_rad_s: Value, xp: Any
) -> Value:
    """The highest goal toward one end.

    A soft servo needs goals far beyond its speed, and there is nothing to hit at the end of the
    pumping range, so it is braked later for that. It is never braked later for its whole range.
    """
    room_rad = xp.minimum(room_rad * (1 + _LATER_BRAKING * scales.softness**2), travel_rad)
    braking = Braking(scales.horizon_s, 0.0)
    fastest_rad_s = braking.fastest_rad_s(room_rad, xp.maximum(speed_rad_s, 0.0))
    return xp.clip(fastest_rad_s, -scales.most_goal_rad_s, scales.most_goal_rad_s)


def _features(
    scales: Scales, reading: Reading, state: Generator, stretch: Value, overrun: Value, xp: Any
) -> _Features:
    """`overrun` is the share of the servo's `stretch` that the arm will yet go on by."""
    frequency, top, lag = scales.frequency_rad_s, scales.top_push, scales.lag
    sin, cos, rate = reading.sin_pole, reading.cos_pole, reading.pole_rate_rad_s / frequency
    push, goal = reading.arm_rate_rad_s * (scales.coupling / frequency), state.action * top
    push += (goal - push) * scales.rate_lead
    momentum = rate + push * cos
    # What the arm has yet to do, if told to stop.
    coasting = push * lag + goal * scales.delay + stretch * overrun
    half_cos = xp.sqrt(0.501 + cos / 2)
    miss_rad = sin / half_cos + momentum - coasting / (1 + lag)  # the equivalent tilt at rest
    unrest = stretch * (_UNREST * scales.ringing)  # a wound-up arm is only passing through rest
    too_fast = push * push + unrest * unrest - scales.catch_push**2
    too_wide = miss_rad * miss_rad - scales.catch_miss_rad**2
    to_catch = xp.maximum(scales.catch_cosine - cos, xp.maximum(too_fast, too_wide))

    # The pole as a command sent now will meet it.
    lead = scales.delay + lag / 2
    turn_rad = (rate + sin * (lead / 2)) * lead
    energy = momentum * momentum / 2 + cos - 1  # 0 reaches the top
    friction = (4 * scales.damping + state.loss) * (1 - half_cos)
    momentum += sin * lead
    turn_sin, turn_cos = xp.sin(turn_rad), xp.cos(turn_rad)
    sin, cos = sin * turn_cos + cos * turn_sin, cos * turn_cos - sin * turn_sin
    leverage = sin * (cos - momentum * momentum)  # the rate at which a push adds energy
    energy += coasting * leverage
    shortfall = xp.clip(0 - energy, -top, top)
    energy -= friction
    surplus, steering = xp.tanh(energy / top), xp.tanh(miss_rad * ((1 + lag) / top))
    height = (1 + cos) / 2
    height *= height
    near = height * height * height

    top_speed = top / scales.coupling
    reach_rad, resting_rad = 2 * top_speed, coasting / scales.coupling
    below = xp.exp(xp.clip((reading.room_below_rad + resting_rad) / -reach_rad, -9.0, 0.0))
    above = xp.exp(xp.clip((reading.room_above_rad - resting_rad) / -reach_rad, -9.0, 0.0))
    phase_sin, phase_cos = xp.sin(state.phase_rad), xp.cos(state.phase_rad)
    swing = xp.sqrt(sin * sin + momentum * momentum + 0.05)
    pumping_torque = 3 * (scales.ringing + scales.give) * surplus * momentum * cos
    even = [
        *(1.0, top, lag, top_speed, 2 * scales.give, scales.ringing),
        2 * surplus * top_speed * top_speed * sin * cos * momentum,  # the centrifugal leverage
        *(cos, near, surplus, energy / 2, near * steering * steering, above + below),
        (momentum * phase_cos - sin * phase_sin) / swing,
        (momentum * phase_sin + sin * phase_cos) / swing,
    ]
    odd = [
        *(sin, momentum / 2, push / top, phase_sin, phase_cos),
        pumping_torque,
        *(2 * xp.tanh(2 * surplus * leverage), 4 * near * steering, 2 * (above - below)),
    ]
    return _Features(even, odd, to_catch, near * shortfall, surplus, pumping_torque)
