"""Reduces a URDF, as CAD tools export it, to the mechanics of a Furuta pendulum."""

import math
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from rip_common.errors import RipError
from rip_common.files import read_bytes
from rip_common.mechanics import Mechanics
from rip_common.urdf_tree import Array, Body, UrdfError, numbers, turning_bodies
from rip_common.urdf_writer import to_urdf

__all__ = ["REFERENCE_URDF", "read_urdf", "to_urdf"]

REFERENCE_URDF = Path(__file__).with_name("reference.urdf")
MAX_BYTES = 5_000_000
_MAX_SKEW = math.sin(math.radians(10))
_MIN_LENGTH_M, _MAX_LENGTH_M = 0.005, 3.0
_MAX_MASS_KG = 20.0


def read_urdf(path: Path) -> Mechanics:
    """Meshes are never opened, and joint limits and the arm joint's dynamics are ignored."""
    data = read_bytes(path, "the URDF", MAX_BYTES)
    try:
        return _mechanics_in(data)
    except UrdfError as error:
        raise RipError(f"{path}: {error}") from None


@lru_cache(maxsize=1)  # an evaluation asks again for each of its thousands of rigs
def _mechanics_in(data: bytes) -> Mechanics:
    return _mechanics(*_arm_and_pole(_parse(data)))


def _parse(data: bytes) -> ElementTree.Element:
    try:
        robot = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UrdfError(f"not valid XML ({error}). Export it again as URDF, in UTF-8.") from error
    if robot.tag != "robot":
        raise UrdfError("its top element is not <robot>. Export it as URDF.")
    if any("xacro" in child.tag for child in robot):
        raise UrdfError("this is a xacro file. Expand it first: xacro FILE > rig.urdf")
    return robot


def _arm_and_pole(robot: ElementTree.Element) -> tuple[Body, Body]:
    bodies = turning_bodies(robot)
    if len(bodies) != 2:
        raise UrdfError(
            f"it needs two revolute or continuous joints, the arm's and the pole's, and has "
            f"{len(bodies)}. Make every other joint fixed."
        )
    arm, pole = bodies
    if pole.parent is not arm:
        raise UrdfError(
            f"neither of joints {arm.name} and {pole.name} carries the other. "
            "Make the arm the parent of the pole's joint."
        )
    if abs(arm.axis @ pole.axis) > _MAX_SKEW:
        raise UrdfError(
            f"joints {arm.name} and {pole.name} are not at right angles. "
            "The arm's axis must be vertical and the hinge's horizontal."
        )
    return arm, pole


def _mechanics(arm: Body, pole: Body) -> Mechanics:
    # Exports with Y up are common, so the arm's axis says what is vertical.
    up = arm.axis * np.sign(arm.axis[np.argmax(np.abs(arm.axis))])
    arm_mass_kg, arm_centre_m = _mass_and_centre(arm)
    pole_mass_kg, pole_centre_m = _mass_and_centre(pole)

    reach_m = float((pole_centre_m - arm.position_m) @ pole.axis)
    hinge_m = pole.position_m + pole.axis * ((pole_centre_m - pole.position_m) @ pole.axis)
    sideways_m = float((hinge_m - arm.position_m) @ np.cross(up, pole.axis))
    if abs(sideways_m) > abs(reach_m):
        raise UrdfError(f"the axis of joint {pole.name} lies across the arm. Point it along it.")
    pole_com_m = math.dist(pole_centre_m, hinge_m)
    _check_length(abs(reach_m), f"the pole's distance from the axis of joint {arm.name}")
    _check_length(pole_com_m, f"the distance from joint {pole.name} to the pole's centre of mass")

    arm_inertia_kg_m2 = sum(mass.inertia_about(up, arm.position_m) for mass in arm.masses)
    rod = (pole_centre_m - hinge_m) / pole_com_m
    drawn_m = max((float((end - hinge_m) @ rod) for end in pole.cylinder_ends_m), default=0.0)
    dynamics = pole.joint.find("dynamics")
    hinge_velocity = np.cross(arm.axis, pole.axis * reach_m)
    return Mechanics(
        arm_length_m=abs(reach_m),
        arm_inertia_kg_m2=arm_inertia_kg_m2 + pole_mass_kg * sideways_m**2,
        arm_mass_kg=arm_mass_kg,
        arm_com_m=math.hypot(*np.cross(up, arm_centre_m - arm.position_m)),
        pole_length_m=drawn_m if drawn_m >= pole_com_m else 2 * pole_com_m,
        pole_mass_kg=pole_mass_kg,
        pole_com_m=pole_com_m,
        pole_inertia_kg_m2=sum(mass.inertia_about(pole.axis, hinge_m) for mass in pole.masses),
        pole_damping_nm_s_rad=abs(float(numbers(dynamics, "damping", 0)[0])),
        pole_friction_nm=abs(float(numbers(dynamics, "friction", 0)[0])),
        hand="reference" if hinge_velocity @ np.cross(pole.axis, up) > 0 else "mirrored",
    )


def _mass_and_centre(body: Body) -> tuple[float, Array]:
    mass_kg = sum(mass.mass_kg for mass in body.masses)
    if mass_kg < 1e-6:
        raise UrdfError(
            f"the link that joint {body.name} turns has no mass. "
            "Give the parts a material in CAD, or add an <inertial> element."
        )
    if mass_kg > _MAX_MASS_KG:
        raise UrdfError(
            f"the link that joint {body.name} turns weighs {mass_kg:.3g} kg. "
            f"The limit is {_MAX_MASS_KG:g}: check that masses are in kilograms."
        )
    return mass_kg, np.sum([mass.mass_kg * mass.com_m for mass in body.masses], axis=0) / mass_kg


def _check_length(length_m: float, what: str) -> None:
    if not _MIN_LENGTH_M <= length_m <= _MAX_LENGTH_M:
        raise UrdfError(
            f"{what} is {length_m:.3g} m, outside {_MIN_LENGTH_M} to {_MAX_LENGTH_M:g} m. "
            "Check the <origin> elements, and that lengths are in metres."
        )
