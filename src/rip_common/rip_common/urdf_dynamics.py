"""The Furuta pendulum that has a URDF's mass matrix and gravity torque."""

import math
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element

import numpy as np

from rip_common.mechanics import Mechanics
from rip_common.urdf_tree import (
    Array,
    Limits,
    Link,
    Pose,
    UrdfError,
    arm_and_pole,
    limits_of,
    links_of,
    numbers,
    rotation_about,
)

_MAX_SKEW = math.sin(math.radians(10))
_MIN_LENGTH_M, _MAX_LENGTH_M = 0.005, 3.0
_MAX_MASS_KG = 20.0


@dataclass(frozen=True)
class _Body:
    """The links that turn as one with a joint, a row for each, in the world's frame."""

    axis: Array
    origin_m: Array  # on the axis
    masses_kg: Array
    centres_m: Array
    inertias_kg_m2: Array  # about the centres
    cylinder_ends_m: Array

    def turned(self, angle_rad: float) -> "_Body":
        turn = rotation_about(self.axis, angle_rad)
        return replace(
            self,
            centres_m=self.origin_m + (self.centres_m - self.origin_m) @ turn.T,
            inertias_kg_m2=turn @ self.inertias_kg_m2 @ turn.T,
            cylinder_ends_m=self.origin_m + (self.cylinder_ends_m - self.origin_m) @ turn.T,
        )

    def inertia_kg_m2(self, first: "_Body", second: "_Body") -> float:
        """Its share of the mass matrix, in the row and the column of those two bodies' joints."""
        one, other = (np.cross(by.axis, self.centres_m - by.origin_m) for by in (first, second))
        spin_kg_m2 = first.axis @ self.inertias_kg_m2.sum(axis=0) @ second.axis
        return float(self.masses_kg @ np.sum(one * other, axis=1) + spin_kg_m2)


def derive_mechanics(robot: Element) -> Mechanics:
    """Its equations are the URDF's own for small motions about upright."""
    links = links_of(robot)
    arm, pole = arm_and_pole(links)
    arm_body, pole_body = _body_of(arm, links), _body_of(pole, links)
    arm_axis, arm_origin_m = arm_body.axis, arm_body.origin_m
    hinge_axis, hinge_origin_m = pole_body.axis, pole_body.origin_m
    if abs(arm_axis @ hinge_axis) > _MAX_SKEW:
        raise UrdfError(
            f"joints {arm.joint_name} and {pole.joint_name} are not at right angles. "
            "The arm's axis must be vertical and the hinge's horizontal."
        )
    up = arm_axis * _upward(arm_axis)
    arm_mass_kg, arm_centre_m = _mass_and_centre(arm_body, arm)
    pole_mass_kg, pole_centre_m = _mass_and_centre(pole_body, pole)

    hinge_m = hinge_origin_m + hinge_axis * ((pole_centre_m - hinge_origin_m) @ hinge_axis)
    com_m = math.dist(pole_centre_m, hinge_m)
    _check_length(com_m, f"the distance from joint {pole.joint_name} to the pole's centre of mass")
    rod = (pole_centre_m - hinge_m) / com_m
    tip_m = float(np.max((pole_body.cylinder_ends_m - hinge_m) @ rod, initial=0.0))

    sine, cosine = np.cross(hinge_axis, rod) @ up, rod @ up
    moment_kg_m = pole_mass_kg * com_m * math.hypot(sine, cosine)
    upright = pole_body.turned(math.atan2(sine, cosine))
    bare_kg_m2 = arm_body.inertia_kg_m2(arm_body, arm_body)
    loaded_kg_m2 = bare_kg_m2 + upright.inertia_kg_m2(arm_body, arm_body)
    coupled_kg_m2 = upright.inertia_kg_m2(arm_body, upright)
    pole_kg_m2 = upright.inertia_kg_m2(upright, upright)
    if coupled_kg_m2**2 > 1.001 * pole_kg_m2 * (loaded_kg_m2 - bare_kg_m2) or bare_kg_m2 < 0:
        raise UrdfError(
            "no real parts have these inertias: the products are too large for the moments. "
            "Check the <inertia> elements."
        )

    length_m = abs(coupled_kg_m2) / moment_kg_m
    if abs((hinge_m - arm_origin_m) @ np.cross(up, hinge_axis)) > length_m:
        raise UrdfError(
            f"the axis of joint {pole.joint_name} lies across the arm. Point it along it."
        )
    _check_length(length_m, f"the pole's distance from the axis of joint {arm.joint_name}")
    # The equivalent pole lies in one plane. Mass that sits nearer the servo, as a shaft's does,
    # would weigh too much there, so the pole gets less mass and a longer lever.
    swung_kg = min(pole_mass_kg, (loaded_kg_m2 - bare_kg_m2) / length_m**2)
    lever_m = moment_kg_m / swung_kg
    dynamics = pole.joint.find("dynamics")
    return Mechanics(
        arm_length_m=length_m,
        arm_inertia_kg_m2=loaded_kg_m2 - swung_kg * length_m**2,
        arm_mass_kg=arm_mass_kg,
        arm_com_m=math.hypot(*np.cross(up, arm_centre_m - arm_origin_m)),
        pole_length_m=tip_m if tip_m >= lever_m else 2 * lever_m,
        pole_mass_kg=swung_kg,
        pole_com_m=lever_m,
        pole_inertia_kg_m2=pole_kg_m2,
        pole_damping_nm_s_rad=abs(float(numbers(dynamics, "damping", 0)[0])),
        pole_friction_nm=abs(float(numbers(dynamics, "friction", 0)[0])),
        handedness="reference" if coupled_kg_m2 > 0 else "mirrored",
    )


def derive_arm_limits(robot: Element) -> Limits | None:
    """Anticlockwise from above is positive, whichever way the joint's axis points."""
    links = links_of(robot)
    arm, _ = arm_and_pole(links)
    limits_rad = limits_of(arm)
    if limits_rad is None or _upward(_body_of(arm, links).axis) > 0:
        return limits_rad
    return -limits_rad[1], -limits_rad[0]


def _upward(arm_axis: Array) -> float:
    """1 or -1. Exports with Y up are common, so the arm's axis says what is vertical."""
    return float(np.sign(arm_axis[np.argmax(np.abs(arm_axis))]))


def _body_of(turned: Link, links: list[Link]) -> _Body:
    """With both joints at 0."""
    poses: list[Pose] = []
    members: dict[int | None, tuple[Link, Pose]] = {}
    for place, link in enumerate(links):
        poses.append(link.origin if link.parent is None else poses[link.parent].then(link.origin))
        if link is turned or (link.axis is None and link.parent in members):
            members[place] = link, poses[-1]
    (_, joint), *_ = parts = list(members.values())
    inertials = [(link, pose.then(link.inertial_origin)) for link, pose in parts]
    ends_m = [
        centre.position_m + side * length_m * centre.rotation[:, 2]
        for link, pose in parts
        for origin, length_m in link.cylinders
        for centre in [pose.then(origin)]
        for side in (-0.5, 0.5)
    ]
    assert turned.axis is not None
    return _Body(
        axis=joint.rotation @ turned.axis,
        origin_m=joint.position_m,
        masses_kg=np.array([link.mass_kg for link, _ in parts]),
        centres_m=np.array([pose.position_m for _, pose in inertials]),
        inertias_kg_m2=np.array(
            [pose.rotation @ link.inertia_kg_m2 @ pose.rotation.T for link, pose in inertials]
        ),
        cylinder_ends_m=np.reshape(ends_m, (-1, 3)),
    )


def _mass_and_centre(body: _Body, link: Link) -> tuple[float, Array]:
    mass_kg = float(body.masses_kg.sum())
    if mass_kg < 1e-6:
        raise UrdfError(
            f"the link that joint {link.joint_name} turns has no mass. "
            "Give the parts a material in CAD, an <inertial> element, or in xacro a default mass."
        )
    if mass_kg > _MAX_MASS_KG:
        raise UrdfError(
            f"the link that joint {link.joint_name} turns weighs {mass_kg:.3g} kg. "
            f"The limit is {_MAX_MASS_KG:g}: check that masses are in kilograms."
        )
    return mass_kg, body.masses_kg @ body.centres_m / mass_kg


def _check_length(length_m: float, what: str) -> None:
    if not _MIN_LENGTH_M <= length_m <= _MAX_LENGTH_M:
        raise UrdfError(
            f"{what} is {length_m:.3g} m, outside {_MIN_LENGTH_M} to {_MAX_LENGTH_M:g} m. "
            "Check the <origin> elements, and that lengths are in metres."
        )
