"""The swing-up's law: a policy that modulates a trajectory generator (PMTG, arXiv 1910.02812).

The generator rocks the arm as a sinusoid. A small network sets its amplitude, frequency and phase,
and adds a correction. It is written once, for the robot's floats, the twin's arrays and ONNX.

Time is in units of one over the pole's natural frequency, so one set of weights suits any rig.
An arm's speed is given as its push: the rate that the pole would gain if the arm stopped dead.
The pole's momentum is the rate that it would then have.
"""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from rip_common.arm_range import Range, inner_range_rad, mechanical_lag_s
from rip_common.rig import Rig
from rip_common.velocity_pi import Value, clip_float

ARM_RATE_FILTER_S = 0.019  # as in a policy's observation

_TOP_SPEED_SHARE = 0.96
_MOST_PUSH, _MOST_SPEED = 1.3, 1.5  # more only throws the pole outward
_LINK_DELAY_S = 0.004
_CATCH_RAD, _CATCH_MISS_RAD, _CATCH_MISS_SHARE = 0.25, 0.1, 0.2
_CATCH_PUSH, _CATCH_PUSH_SHARE = 0.3, 0.4
_ROOM, _LEAST_ROOM_RAD = 2.2, 1.5  # either way: a time at top speed, and an angle
_SOFT_RINGING, _STIFFENING = 0.3, 8.0
_LOSS_RATE = 1.2
_EVEN, _ODD, _HIDDEN = 15, 9, 7

FLOATS = SimpleNamespace(
    **vars(math)
    | {
        "clip": clip_float,
        "maximum": max,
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

    @classmethod
    def of(cls, vector: Value) -> "LawWeights":
        """From `PARAMETERS` numbers along the first axis."""
        matrices, start = [], 0
        for rows, columns in _SHAPES:
            part = vector[start : start + rows * columns]
            matrices.append(part.reshape(rows, columns, *vector.shape[1:]))
            start += rows * columns
        return cls(*matrices)


_SHAPES = (_HIDDEN, _EVEN), (_HIDDEN, _ODD), (3, _HIDDEN), (3, _EVEN), (1, _HIDDEN), (1, _ODD)
PARAMETERS = sum(rows * columns for rows, columns in _SHAPES)


class Scales(NamedTuple):
    """All that the law is told of a rig."""

    frequency_rad_s: Value
    coupling: Value
    damping: Value
    top_push: Value
    top_goal_rad_s: Value  # the goal that gives it
    lag: Value  # of the servo's velocity loop
    inertia: Value  # the time that the stall torque needs to give the top push
    ringing: Value  # one over the frequency at which the loaded velocity loop rings
    delay: Value  # from the pole's reading to the servo's answer
    rate_lead: Value  # how far the filtered arm rate has yet to go toward the goal, as a share
    stiffening: Value  # feedback on the arm's speed, for a servo whose own loop is soft
    catch_cosine: Value
    catch_miss_rad: Value
    catch_push: Value  # a policy starts with no history, and so takes the arm to be still

    @classmethod
    def of(cls, rig: Rig) -> "Scales":
        mechanics, servo, loaded_s = rig.mechanics(), rig.servo_model, mechanical_lag_s(rig)
        frequency, coupling = mechanics.natural_frequency_rad_s, mechanics.coupling
        goal_rad_s = min(
            _TOP_SPEED_SHARE * servo.top_speed_rad_s,
            rig.safety.speed_cap_rad_s,
            frequency * min(_MOST_PUSH / coupling, _MOST_SPEED),
        )
        push = goal_rad_s * min(servo.gain, 1) * coupling / frequency
        spin_up_s = loaded_s * goal_rad_s / servo.top_speed_rad_s
        lag_s = math.hypot(rig.servo_lag_s, spin_up_s / 2)
        ringing = math.tanh(math.sqrt(rig.servo_lag_s * loaded_s) * frequency)
        delay_s = rig.imu_delay_s + servo.delay_s + _LINK_DELAY_S
        catch_rad = min(_CATCH_RAD, push, math.radians(rig.safety.fall_angle_deg - 5))
        return cls(
            frequency,
            coupling,
            mechanics.viscous_friction_per_s / frequency,
            push,
            goal_rad_s / max(servo.gain, 1),
            lag_s * frequency,
            math.tanh(spin_up_s * frequency),
            ringing,
            delay_s * frequency,
            (ARM_RATE_FILTER_S - rig.imu_delay_s) / (ARM_RATE_FILTER_S + lag_s + delay_s),
            _STIFFENING * max(ringing - _SOFT_RINGING, 0),
            math.cos(catch_rad),
            min(_CATCH_MISS_RAD, _CATCH_MISS_SHARE * push),
            min(_CATCH_PUSH, _CATCH_PUSH_SHARE * push),
        )

    def goal_rad_s(self, action: Value, arm_rate_rad_s: Value) -> Value:
        """For the servo."""
        wanted_rad_s = action * self.top_goal_rad_s
        return wanted_rad_s + self.stiffening * (wanted_rad_s - arm_rate_rad_s)

    def pumping_range_rad(self, range_rad: Range, arm_rad: float) -> Range:
        """As much of the range as is of any use, about where the arm starts."""
        room_rad = max(_ROOM * self.top_push / self.coupling, _LEAST_ROOM_RAD)
        middle_rad = clip_float(arm_rad, *inner_range_rad(range_rad, room_rad))
        return max(range_rad[0], middle_rad - room_rad), min(range_rad[1], middle_rad + room_rad)


class Reading(NamedTuple):
    """What the law sees, on a rig of the reference handedness."""

    sin_pole: Value
    cos_pole: Value
    pole_rate_rad_s: Value
    arm_rate_rad_s: Value  # filtered
    room_below_rad: Value
    room_above_rad: Value


class Generator(NamedTuple):
    """The law's state. It starts at zero."""

    phase_rad: Value
    action: Value  # the arm's goal, as a share of the top one
    loss: Value  # to friction that the rig file lacks, as shown by swings that fall short


def step(
    weights: LawWeights,
    scales: Scales,
    reading: Reading,
    state: Generator,
    step_s: Value,
    xp: Any = FLOATS,
) -> tuple[Generator, Value]:
    """The next state, and how far the pole is from being caught: under 0, a policy can have it."""
    even, odd, to_catch, shortfall = _features(scales, reading, state, xp)
    even, odd = xp.stack(even), xp.stack(odd)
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
    lost = shortfall * (_LOSS_RATE * scales.frequency_rad_s * step_s)
    loss = xp.clip(state.loss + lost, 0.0, 1.0)
    action = xp.clip(pumping + correction, -1.0, 1.0)
    return Generator(state.phase_rad + turned_rad, action, loss), to_catch


def _features(
    scales: Scales, reading: Reading, state: Generator, xp: Any
) -> tuple[list[Value], list[Value], Value, Value]:
    """The even and the odd ones, how far the catch is, and the energy lacking near the top."""
    frequency, top, lag = scales.frequency_rad_s, scales.top_push, scales.lag
    sin, cos, rate = reading.sin_pole, reading.cos_pole, reading.pole_rate_rad_s / frequency
    push, goal = reading.arm_rate_rad_s * (scales.coupling / frequency), state.action * top
    push += (goal - push) * scales.rate_lead
    momentum = rate + push * cos
    coasting = push * lag + goal * scales.delay  # what the arm has yet to do, if told to stop
    half_cos = xp.sqrt(0.501 + cos / 2)
    miss_rad = sin / half_cos + momentum - coasting / (1 + lag)  # the equivalent tilt at rest
    too_fast = push * push - scales.catch_push**2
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
    even = [
        *(1.0, top, lag, top_speed, scales.inertia, scales.ringing),
        2 * surplus * top_speed * top_speed * sin * cos * momentum,  # the centrifugal leverage
        *(cos, near, surplus, energy / 2, near * steering * steering, above + below),
        (momentum * phase_cos - sin * phase_sin) / swing,
        (momentum * phase_sin + sin * phase_cos) / swing,
    ]
    odd = [
        *(sin, momentum / 2, push / top, phase_sin, phase_cos),
        3 * scales.ringing * surplus * momentum * cos,  # how a torque pumps
        *(2 * xp.tanh(2 * surplus * leverage), 4 * near * steering, 2 * (above - below)),
    ]
    return even, odd, to_catch, near * shortfall
