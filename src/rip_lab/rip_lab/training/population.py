"""The rigs that the latent policy is trained on: every supported servo, and both sensors."""

import math
import random
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rip_common.identified import Measured
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import SERVO_SPECS
from rip_lab.evaluation.scenarios import varied
from rip_lab.twin.randomisation import Ranges, Span
from rip_lab.twin.ranges import ranges_for
from rip_policy.latent import SEARCH_AXES, STANDARD_DELAY, Latent, first_latent, known_delay

_IMU_KG = 0.012
_POLE_M, _ARM_M = (0.07, 0.6), (0.05, 0.28)
_COUNTS_PER_TURN = (1024, 1024, 2048, 2400, 4096, 16384)
_LONGEST_DELAY_S = 0.186  # fits the twin's shortest delay line, which is the quickest


class TrainingRig(NamedTuple):
    """What is true of a rig, and the latent that its rig file gives."""

    ranges: Ranges
    first_latent: NDArray[np.float64]
    offset: NDArray[np.float64] | None = None  # where the search starts, if it is adapted


def random_mechanics(rng: random.Random, pole_span_m: Span, arm_span_m: Span) -> Mechanics:
    """A rod with the sensor somewhere on it."""
    pole_m, arm_m = rng.uniform(*pole_span_m), rng.uniform(*arm_span_m)
    rod_kg, imu_m = pole_m * rng.uniform(0.08, 0.25), pole_m * rng.uniform(0.15, 0.9)
    arm_kg = arm_m * rng.uniform(0.25, 0.6)
    pole_kg_m2 = rod_kg * pole_m**2 / 3 + _IMU_KG * imu_m**2
    return Mechanics(
        arm_length_m=arm_m,
        arm_inertia_kg_m2=arm_kg * arm_m**2 / 3,
        arm_mass_kg=arm_kg,
        arm_com_m=arm_m / 2,
        pole_length_m=pole_m,
        pole_mass_kg=rod_kg + _IMU_KG,
        pole_com_m=(rod_kg * pole_m / 2 + _IMU_KG * imu_m) / (rod_kg + _IMU_KG),
        pole_inertia_kg_m2=pole_kg_m2,
        pole_damping_nm_s_rad=pole_kg_m2 * rng.uniform(0.02, 0.4),
        pole_friction_nm=pole_kg_m2 * rng.uniform(0.0, 0.3),
        handedness="reference",
    )


def reference_rig() -> TrainingRig:
    return TrainingRig(_against_chatter(ranges_for(Rig()), 0.4), first_latent(Rig()))


def set_up_rig(rng: random.Random) -> TrainingRig:
    """Only the pole's swing was measured, so the servo's lag and the delays may be anything."""
    rig, mechanics = _as_set_up(rng)
    latent = first_latent(rig)
    overload = max(Latent(*latent).load - 1, 0)
    ranges = replace(
        _against_chatter(ranges_for(rig), 0.05 if overload else 0.25),
        mechanics=mechanics,
        arm_length_scale=(0.95, 1.05),
        loop_lag_s=(rig.servo_lag_s / 2.5, rig.servo_lag_s * 2),
        action_delay_s=(0, 0.02),
    )
    # A servo that is weak for its load has used up some of the delay that any policy can stand.
    return TrainingRig(_standing(ranges, STANDARD_DELAY - 0.12 * overload), latent)


def identified_rig(rng: random.Random) -> TrainingRig:
    rig = _as_identified(rng, *_as_set_up(rng))
    ranges = _standing(ranges_for(rig), max(known_delay(rig), STANDARD_DELAY))
    return TrainingRig(ranges, first_latent(rig))


def flawed_rig(rng: random.Random) -> TrainingRig:
    """It has a flaw or two that its rig file knows nothing of, and so it will be adapted."""
    believed, mechanics = _as_set_up(rng)
    frequency_rad_s, servo = mechanics.natural_frequency_rad_s, believed.servo_model
    flaws = {
        "natural_frequency_rad_s": frequency_rad_s * rng.uniform(0.85, 1.05),
        "coupling": mechanics.coupling * rng.uniform(0.72, 1.25),
        "dry_friction_rad_s2": frequency_rad_s**2 * math.radians(rng.uniform(0.3, 1.5)),
        "servo_friction_nm": servo.stall_torque_nm * rng.uniform(0.03, 0.12),
        "servo_backlash_rad": math.radians(rng.uniform(1, 4)),
    }
    flaws = {key: value for key, value in flaws.items() if rng.random() < 0.25}
    truth = _as_identified(rng, believed, mechanics, **flaws)
    supply = rng.uniform(0.65, 0.9) if rng.random() < 0.25 else 1.0
    ranges = replace(ranges_for(truth), supply_scale=(0.96 * supply, supply))
    if "servo_backlash_rad" in flaws:
        ranges = replace(ranges, backlash_rad=(flaws["servo_backlash_rad"],) * 2)

    # Starting from what a perfect identification would give keeps each axis true to its name.
    first, ideal = first_latent(believed), first_latent(truth)
    ideal[Latent._fields.index("delay")] = known_delay(truth) - STANDARD_DELAY
    offset = (ideal - first) @ np.linalg.pinv(SEARCH_AXES)
    return TrainingRig(_standing(ranges, known_delay(truth)), first, offset.clip(-1, 1))


def _as_set_up(rng: random.Random) -> tuple[Rig, Mechanics]:
    """The rig file, and the true mechanics."""
    mechanics = random_mechanics(rng, _POLE_M, _ARM_M)
    settings: dict[str, Any] = {
        "measured": Measured(
            natural_frequency_rad_s=mechanics.natural_frequency_rad_s, coupling=mechanics.coupling
        )
    }
    if rng.random() < 0.8:
        settings["motor"] = {"model": rng.choice(list(SERVO_SPECS))}
    if rng.random() < 0.4:
        settings["imu"] = {"driver": "quadrature", "counts_per_turn": rng.choice(_COUNTS_PER_TURN)}
    return Rig.model_validate(settings), mechanics


def _as_identified(rng: random.Random, rig: Rig, mechanics: Mechanics, **flaws: float) -> Rig:
    swung_kg_m2 = mechanics.pole_inertia_kg_m2 * mechanics.coupling**2
    values = {
        "viscous_friction_per_s": mechanics.viscous_friction_per_s,
        "dry_friction_rad_s2": mechanics.dry_friction_rad_s2,
        "pole_inertia_kg_m2": mechanics.pole_inertia_kg_m2,
        "arm_inertia_kg_m2": mechanics.loaded_arm_inertia_kg_m2 - swung_kg_m2,
        "servo_gain": rng.uniform(0.9, 1.1),
        "servo_lag_s": rig.servo_lag_s * math.exp(rng.uniform(-1.1, 0.7)),
        "servo_delay_s": 0.02 * rng.random() ** 2,
        "imu_delay_s": 0.02 * rng.random() ** 2,
    }
    return varied(rig, **values | flaws)


def _against_chatter(ranges: Ranges, ideal_share: float) -> Ranges:
    """A policy is likeliest to chatter on a quick ideal drive, such as another simulator has."""
    return replace(
        ranges, velocity_loop_share=1 - ideal_share, slow_drive_share=0.15, high_gain_share=0.9
    )


def _standing(ranges: Ranges, delay: float) -> Ranges:
    """`delay` is in the pole's time constants."""
    delay_s = delay / ranges.mechanics.natural_frequency_rad_s
    return replace(ranges, max_total_delay_s=min(delay_s, _LONGEST_DELAY_S))
