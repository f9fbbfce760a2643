"""The swing-ups that training draws: a true rig, what its rig file says of it, and a start."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from rip_common.arm_range import Braking, arm_range_rad, has_end_stops
from rip_common.identified import Measured
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import SERVO_SPECS
from rip_common.swing_scales import Regime, Scales, regime_of
from rip_lab.training.population import random_mechanics
from rip_lab.twin.physics import Motion, Physics, ServoParameters, Value

STEP_S = 0.01  # of the law in training. On the robot it takes every sample
DELAY_STEPS = 4

_POLE_M, _ARM_M = (0.07, 0.6), (0.05, 0.28)
_LONGEST_DELAY_S = 0.02
_LATEST, _WEAKEST_PUSH = 1.5, 0.1  # beyond these, nothing balances the pole


class Case(NamedTuple):
    """One swing-up, or a batch along the first axis."""

    scales: Scales
    physics: Physics
    start: Motion
    pumping_rad: tuple[Value, Value]
    travel_rad: tuple[Value, Value]  # where the arm is braked to rest
    total_lag: Value  # the true lag and delays, in the pole's time constants
    action_delay_s: Value
    pole_delay_s: Value
    pole_bias_rad: Value
    rate_bias_rad_s: Value


def stacked(cases: Sequence[Case]) -> Case:
    batch: Case = jax.tree.map(lambda *leaves: np.array(leaves, np.float32), *cases)
    return batch


def any_rig_case(rng: random.Random, regime: Regime = "stiff") -> Case:
    """The reference rig, or any other straight after set-up; with end stops or without."""
    while True:
        is_reference = regime == "stiff" and rng.random() < 0.35
        mechanics = Rig().mechanics() if is_reference else random_mechanics(rng, _POLE_M, _ARM_M)
        frequency_rad_s, coupling = mechanics.natural_frequency_rad_s, mechanics.coupling
        has_stops = rng.random() < (0.1 if regime == "soft" else 0.3)
        settings = {
            "measured": Measured(natural_frequency_rad_s=frequency_rad_s, coupling=coupling),
            "motor": {} if is_reference else {"model": rng.choice([*SERVO_SPECS])},
            "safety": {"max_turns": rng.choice((0.25, 0.25, 0.375))} if has_stops else {},
        }
        rig = Rig.model_validate(settings)
        if regime_of(rig) != regime:
            continue
        case = case_on(rig, rng, mechanics, is_near=is_reference)
        torque_nm = case.physics.servo.stall_torque_nm - case.physics.servo.dry_friction_nm
        acceleration = torque_nm / case.physics.arm_inertia_kg_m2 * coupling / frequency_rad_s**2
        if case.total_lag < _LATEST and min(case.scales.top_push, acceleration / 3) > _WEAKEST_PUSH:
            return case


def case_on(
    rig: Rig, rng: random.Random, mechanics: Mechanics | None = None, *, is_near: bool = True
) -> Case:
    """On a rig a little unlike its file. Unless it `is_near`, its delays may be anything."""
    draw, scales, braking = rng.uniform, Scales.of(rig), Braking.of(rig)
    mechanics, servo = mechanics or rig.mechanics(), rig.servo_model
    spread = 0.05 if is_near else 0.02
    mechanics = replace(
        mechanics,
        pole_inertia_kg_m2=mechanics.pole_inertia_kg_m2 * draw(1 - spread, 1 + spread),
        arm_length_m=mechanics.arm_length_m * draw(0.95, 1.05),
        pole_damping_nm_s_rad=mechanics.pole_damping_nm_s_rad * draw(0.5, 3 if is_near else 1.5),
        pole_friction_nm=mechanics.pole_friction_nm + mechanics.pole_inertia_kg_m2 * draw(0, 0.15),
    )
    unknown_s = _LONGEST_DELAY_S * (0.4 if is_near else 1)
    servo = replace(
        servo,
        gain=servo.gain * draw(0.9, 1.1),
        lag_s=servo.lag_s * draw(0.2, 1.5 if is_near else 1.8),
        p_scale=servo.p_scale * draw(0.7, 1.4),
        friction_nm=servo.friction_nm * draw(0.5, 2.5),
    )
    action_delay_s, pole_delay_s = (
        known_s + draw(0, unknown_s) for known_s in (servo.delay_s, rig.imu_delay_s)
    )
    lag_s = servo.lag_s_at(rig.motor.velocity_i_gain) + action_delay_s + pole_delay_s

    range_rad = braking.rests_within_rad(arm_range_rad(rig))
    arm_rad = draw(*range_rad) if has_end_stops(rig) and rng.random() < 0.6 else 0.0
    # Episodes are short, so a weak rig mostly starts with part of its swing.
    least_rate = max(2 - 3.5 * scales.top_push * (1 - scales.give), 0)
    rate = rng.choice((draw(0, 0.15), draw(0, 0.15), draw(0, 2.3)))
    if least_rate > 0 and rng.random() < 0.8:
        rate = draw(least_rate, 2.0)
    rate_rad_s = rng.choice((-1, 1)) * rate * scales.frequency_rad_s
    share = draw(-1, 1)
    pole_rad = math.pi + 2 * math.asin(min(rate / 2, 0.95) * share)
    rate_rad_s *= math.sqrt(1 - share**2)
    return Case(
        scales,
        Physics.of(mechanics, ServoParameters.of(servo, *rig.motor.gains.values())),
        Motion(pole_rad, rate_rad_s, arm_rad, 0.0),
        scales.pumping_range_rad(range_rad, arm_rad),
        range_rad,
        lag_s * scales.frequency_rad_s,
        action_delay_s,
        pole_delay_s,
        draw(-0.02, 0.02) * min(3 * scales.top_push, 1),
        draw(-0.1, 0.1) * min(scales.top_push, 1),
    )
