"""The latent: a few numbers that stand for a rig. All are 0 on the reference rig."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rip_common.rig import Rig
from rip_policy.contract import Contract

# In the pole's time constants: the lag and dead time that every policy is trained to stand, and
# what it stands beyond those that were measured.
STANDARD_DELAY, SPARE_DELAY = 1.2, 0.25

_COARSE_RAD = math.radians(0.35)  # one count of 1024
_STIFF_RAD, _LOOSE_RAD = math.radians(1.5), math.radians(4)


class Latent(NamedTuple):
    """A rig, as the shipped policy is told of it.

    The first five are logarithms, so that they scale the policy as they scale the rig.
    """

    frequency: float
    coupling: float
    top_speed: float
    servo_lag: float
    load: float  # the time that the servo's torque needs to bring the arm up to speed
    delay: float  # how much more than `STANDARD_DELAY` it must stand
    resolution: float  # 0 for an IMU; from 0.5 up for an encoder, the coarser the more
    friction: float  # 1 is a stiff hinge, and -1 is play in the horn


# An offset is what adaptation searches: each number is in ±1, and 0 leaves the first latent.
SEARCH_NAMES = ("gain", "delay", "friction")
SEARCH_SIZE = len(SEARCH_NAMES)
SEARCH_AXES = np.zeros((SEARCH_SIZE, len(Latent._fields)))
for _axis, (_name, _reach) in enumerate((("coupling", -0.35), ("delay", 0.7), ("friction", 1.0))):
    SEARCH_AXES[_axis, Latent._fields.index(_name)] = _reach


def first_latent(rig: Rig) -> NDArray[np.float64]:
    """From what identify or set-up measured, or failing that from the URDF."""
    # Rounded, so that a rig that is read back from a recording gives the very same weights.
    return np.subtract(_described(rig), _described(Rig())).round(3) + 0.0


def offset_latent(first: NDArray[np.float64], offset: Sequence[float]) -> NDArray[np.float64]:
    return np.asarray(first + np.asarray(offset) @ SEARCH_AXES)


def known_delay(rig: Rig) -> float:
    """The rig's lag and dead times with some to spare, in the pole's time constants."""
    total_s = rig.servo_lag_s + rig.servo_model.delay_s + rig.imu_delay_s
    return rig.mechanics().natural_frequency_rad_s * total_s + SPARE_DELAY


def _described(rig: Rig) -> Latent:
    mechanics, servo = rig.mechanics(), rig.servo_model
    spec, frequency_rad_s = servo.spec, mechanics.natural_frequency_rad_s
    speed_per_duty = spec.speed_per_duty_rad_s
    stiffness = spec.stall_torque_nm * (1 / speed_per_duty + servo.kp(rig.motor.velocity_p_gain))
    resolution_rad = rig.imu.resolution_rad
    sticking_rad = mechanics.dry_friction_rad_s2 / frequency_rad_s**2
    return Latent(
        frequency=math.log(frequency_rad_s),
        coupling=math.log(mechanics.coupling),
        top_speed=math.log(min(Contract().max_speed_rad_s, rig.top_speed_rad_s)),
        servo_lag=math.log(rig.servo_lag_s),
        load=math.log((spec.armature_kg_m2 + mechanics.loaded_arm_inertia_kg_m2) / stiffness),
        delay=max(known_delay(rig), STANDARD_DELAY),
        resolution=0.5 + 0.5 * resolution_rad / _COARSE_RAD if resolution_rad else 0.0,
        friction=sticking_rad / _STIFF_RAD - servo.backlash_rad / _LOOSE_RAD,
    )
