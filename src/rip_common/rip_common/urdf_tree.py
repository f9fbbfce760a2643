"""A URDF's links and joints, checked so that each mistake is named in the user's own terms."""

import math
import reprlib
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Limits = tuple[float, float]

MAX_LINKS = 5000
_MAX_NUMBER = 1e9
_NO_LIMIT_RAD = 999.0


class UrdfError(Exception):
    """A cause and a next step, to follow the file's name."""


class Pose(NamedTuple):
    """Of one frame in another."""

    rotation: Array
    position_m: Array

    def then(self, inner: "Pose") -> "Pose":
        """Takes a pose in this frame to the outer one."""
        rotation, position_m = self
        return Pose(rotation @ inner.rotation, position_m + rotation @ inner.position_m)


@dataclass(frozen=True)
class Link:
    """A link with the joint that carries it. Origins and the axis are in URDF's frames."""

    joint: Element
    parent: int | None  # its place in the list of links
    origin: Pose
    axis: Array | None  # None: the joint is fixed
    mass_kg: float
    inertial_origin: Pose
    inertia_kg_m2: Array
    cylinders: list[tuple[Pose, float]]  # origin, and length in metres

    @property
    def joint_name(self) -> str:
        return reprlib.repr(self.joint.get("name"))


def parse_robot(data: bytes) -> Element:
    try:
        robot = fromstring(data.lstrip())
    except (ParseError, LookupError, ValueError) as error:
        raise UrdfError(f"not valid XML ({error}). Export it again as URDF, in UTF-8.") from error
    if robot.tag != "robot":
        raise UrdfError("its top element is not <robot>. Export it as URDF.")
    return robot


def numbers(element: Element | None, attribute: str, *default: float) -> Array:
    """As many as `default` has."""
    if element is None or (text := element.get(attribute)) is None:
        return np.array(default, dtype=float)
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if len(values) != len(default) or not all(abs(value) < _MAX_NUMBER for value in values):
        wanted = "one number" if len(default) == 1 else f"{len(default)} numbers, spaces between,"
        raise UrdfError(
            f"<{element.tag} {attribute}={reprlib.repr(text)}> cannot be read. Write {wanted} "
            "with a decimal point and no unit."
        )
    return np.array(values)


def rotation_about(axis: Array, angle_rad: float) -> Array:
    """Rodrigues' formula, for a unit axis."""
    x, y, z = axis
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    change = math.sin(angle_rad) * cross + (1 - math.cos(angle_rad)) * cross @ cross
    return np.asarray(np.eye(3) + change)


def links_of(robot: Element) -> list[Link]:
    """Parents come before their children."""
    elements = {link.get("name", ""): link for link in robot.findall("link")}
    if len(elements) > MAX_LINKS:
        raise UrdfError(f"it has over {MAX_LINKS} links. Merge the parts that move together.")
    joints_on: dict[str, list[tuple[Element, str]]] = {name: [] for name in elements}
    roots = dict.fromkeys(elements)
    for joint in robot.findall("joint"):
        parent, child = (_link_name(joint, end, elements) for end in ("parent", "child"))
        if child not in roots:
            raise UrdfError(f"link {reprlib.repr(child)} has two parents. Remove one joint.")
        del roots[child]
        joints_on[parent].append((joint, child))

    links: list[Link] = []
    anchor = Element("joint", type="fixed")
    pending: list[tuple[Element, str, int | None]] = [(anchor, name, None) for name in roots]
    while pending:
        joint, name, place = pending.pop()
        pending += [(each, child, len(links)) for each, child in joints_on[name]]
        links.append(_link(elements[name], joint, place))
    return links


def arm_and_pole(links: list[Link]) -> tuple[Link, Link]:
    turning = [link for link in links if link.axis is not None]
    if len(turning) != 2:
        raise UrdfError(
            f"it needs two revolute or continuous joints, the arm's and the pole's, and has "
            f"{len(turning)}. Make every other joint fixed."
        )
    arm, pole = turning
    carrier = pole
    while carrier is not arm:
        if carrier.parent is None:
            raise UrdfError(
                f"neither of joints {arm.joint_name} and {pole.joint_name} carries the other. "
                "Make the arm the parent of the pole's joint."
            )
        carrier = links[carrier.parent]
    return arm, pole


def limits_of(link: Link) -> Limits | None:
    """Exporters write equal or huge limits for a joint that has none."""
    limit = link.joint.find("limit")
    if limit is None or link.joint.get("type") != "revolute":
        return None
    try:
        lower, upper = (float(limit.get(end, 0)) for end in ("lower", "upper"))
    except ValueError:
        lower = upper = math.nan
    if math.isnan(lower) or math.isnan(upper):
        raise UrdfError(
            f"the limits of joint {link.joint_name} cannot be read. "
            "Write them in radians, with a decimal point and no unit."
        )
    return None if lower == upper or min(-lower, upper) > _NO_LIMIT_RAD else (lower, upper)


def _link_name(joint: Element, end: str, links: dict[str, Element]) -> str:
    element = joint.find(end)
    name = None if element is None else element.get("link")
    if name is None or name not in links:
        raise UrdfError(
            f"the {end} of joint {reprlib.repr(joint.get('name'))} is {reprlib.repr(name)}, "
            "which is not a link. Correct the name."
        )
    return name


def _link(element: Element, joint: Element, parent: int | None) -> Link:
    moments = element.find("inertial/inertia")
    names = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")
    tensor = np.array([numbers(moments, name, 0) for name in names]).reshape(3, 3)
    mass_kg = float(numbers(element.find("inertial/mass"), "value", 0)[0])
    if mass_kg < 0 or tensor.diagonal().min() < 0:
        raise UrdfError(
            f"link {reprlib.repr(element.get('name'))} has a negative mass or inertia. Correct it."
        )
    cylinders = [
        (_origin(visual), length_m)
        for visual in element.findall("visual")
        if (length_m := float(numbers(visual.find("geometry/cylinder"), "length", 0)[0])) > 1e-6
    ]
    centre = _origin(element.find("inertial"))
    return Link(joint, parent, _origin(joint), _axis(joint), mass_kg, centre, tensor, cylinders)


def _origin(element: Element | None) -> Pose:
    origin = None if element is None else element.find("origin")
    position_m, angles_rad = (numbers(origin, key, 0, 0, 0) for key in ("xyz", "rpy"))
    roll, pitch, yaw = map(rotation_about, np.eye(3), angles_rad)
    return Pose(yaw @ pitch @ roll, position_m)


def _axis(joint: Element) -> Array | None:
    name, kind = reprlib.repr(joint.get("name")), joint.get("type")
    if kind == "fixed":
        return None
    if kind not in ("revolute", "continuous"):
        raise UrdfError(
            f"joint {name} is of type {reprlib.repr(kind)}. Make it revolute, continuous or fixed."
        )
    axis = numbers(joint.find("axis"), "xyz", 1, 0, 0)
    length = math.hypot(*axis)
    if length < 1e-9:
        raise UrdfError(f"joint {name} has an axis of length 0. Give it a direction.")
    return axis / length
