"""Reads a URDF or xacro file, as CAD tools export it, as the mechanics of a Furuta pendulum."""

from functools import lru_cache
from pathlib import Path

from rip_common.errors import RipError
from rip_common.files import read_bytes
from rip_common.mechanics import Mechanics
from rip_common.urdf_dynamics import derive_arm_limits, derive_mechanics
from rip_common.urdf_tree import Limits, UrdfError, parse_robot
from rip_common.urdf_xacro import expand_xacro, is_xacro

REFERENCE_URDF = Path(__file__).with_name("reference.urdf")
MAX_BYTES = 5_000_000


def read_urdf(path: Path) -> Mechanics:
    """Meshes are never opened. The hinge's limits and the arm joint's dynamics are ignored."""
    return _read(path)[0]


def read_arm_limits(path: Path) -> Limits | None:
    """The lower and the upper, turned so that anticlockwise from above is positive."""
    return _read(path)[1]


def _read(path: Path) -> tuple[Mechanics, Limits | None]:
    data = read_bytes(path, "the URDF", MAX_BYTES)
    try:
        return _mechanics_in(path, data)
    except UrdfError as error:
        raise RipError(f"{path}: {error}") from None


@lru_cache(maxsize=1)  # an evaluation asks again for each of its thousands of rigs
def _mechanics_in(path: Path, data: bytes) -> tuple[Mechanics, Limits | None]:
    robot = parse_robot(data)
    if is_xacro(robot):
        robot = parse_robot(expand_xacro(path))
    return derive_mechanics(robot), derive_arm_limits(robot)
