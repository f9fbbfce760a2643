"""Each option of a run, declared once for flags, launch arguments and node parameters."""

import math
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from rip_common.errors import RipError
from rip_common.program import command_line

if TYPE_CHECKING:
    from rip_common.rig import Rig

# What one computer can be told to run, when two share the work.
PARTS = ("drivers", "policy", "monitor", "view")


class Option(NamedTuple):
    """How one of `RunOptions` is typed and described."""

    text: str
    flag: str = ""  # if it is not the name's own; of a switch, it gives the opposite of the default
    metavar: str = ""
    separator: str = ""  # of the values of a flag that may be repeated
    bounds: tuple[float, float] | None = None


def _option(default: Any, *declaration: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*declaration, **more)})


@dataclass(frozen=True)
class RunOptions:
    """What a stack is asked to do. Empty text stands for an option that was not given."""

    imu_port: str = _option(
        "", "the serial port of the pole's sensor (overrides the rig file)", metavar="PORT"
    )
    motor_port: str = _option(
        "", "the servo's serial port (overrides the rig file)", metavar="PORT"
    )
    rig: str = _option("", "the rig file (default: the reference rig)", metavar="FILE")
    assume_reference: bool = _option(
        False, "run a rig that was never set up as if it were the reference rig"
    )
    home_here: bool = _option(False, "the arm is at its zero, with any cable unwound")
    policy: str = _option(
        "", "an ONNX policy, or a controller in Python (default: the shipped one)", metavar="FILE"
    )
    contract: str = _option(
        "",
        "state one of the policy's contract values, such as rate_hz=250",
        metavar="KEY=VALUE",
        separator=";",
    )
    swing_up: bool = _option(False, "swing the pole up at the start")
    seconds: float = _option(0.0, "stop after this many seconds", metavar="N", bounds=(0.0, 1e9))
    record: str = _option("", "write every tick to a new rosbag2 folder", metavar="DIR")
    view: bool = _option(True, "serve the live page", "--no-view")
    use_mock_hardware: bool = _option(False, "run on the simulated plant, and not on real ports")
    faults: str = _option(
        "",
        "inject a fault into the mock hardware, AT seconds after torque first comes on "
        "(default: 2) and FOR seconds long",
        "--fault",
        "NAME[@AT[:FOR]]",
        separator=",",
    )
    composed: bool = _option(True, "run the IMU, policy and servo nodes in one process", "--split")
    namespace: str = _option("", "the ROS namespace of the whole stack", metavar="NAME")
    publish_rate_hz: float = _option(
        25.0,
        "rate of imu/data, joint_states and tick batches (default: 25)",
        "--publish-rate",
        "HZ",
        bounds=(1.0, 500.0),
    )
    network: bool = _option(False, "let other computers see and command the rig")
    only: str = _option(
        "",
        f"run only these here, and the rest elsewhere: {', '.join(PARTS)}",
        metavar="PART",
        separator=",",
    )

    @property
    def parts(self) -> set[str]:
        parts = set(self.only.replace(",", " ").split() or PARTS)
        if unknown := parts - set(PARTS):
            raise RipError(f"There is no part '{min(unknown)}'. Choose from {', '.join(PARTS)}.")
        return (parts | {"monitor"} if self.record else parts) - (set() if self.view else {"view"})

    @property
    def has_whole_loop(self) -> bool:
        return {"drivers", "policy"} <= self.parts

    @property
    def drives_real_ports(self) -> bool:
        return "drivers" in self.parts and not self.use_mock_hardware


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(RunOptions)}


def parameter(name: str) -> tuple[str, Any, str, Any]:
    """The arguments of `RipNode.setting` that declare this option."""
    text = OPTIONS[name].text
    return name, getattr(RunOptions, name), text[0].upper() + text[1:], OPTIONS[name].bounds


def positive_number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise ValueError(f"{text!r} is not a number above 0")
    return value


def require_ports(rig: "Rig") -> "Rig":
    if not (rig.imu.port and rig.motor.port):
        raise RipError(
            "The rig file names no ports. Run rip setup first, or give --imu-port and --motor-port."
        )
    return rig


def require_set_up(
    rig: "Rig",
    rig_path: object,
    *,
    assume_reference: bool,
    how_to_assume: str = "--assume-reference (assume_reference:=true)",
    how_to_name: str = "--rig FILE (rig:=FILE)",
) -> None:
    """Before any port is opened: connecting writes lasting settings, and a wrong sign runs away."""
    if not (rig.calibrated or assume_reference):
        setup = command_line("setup", "--rig", rig_path or "rig.yaml")
        problem = "This rig was never set up, so nothing was moved or changed. Run"
        if not rig_path:
            problem = (
                f"No rig file is given, so nothing was moved or changed. Pass {how_to_name}. "
                "If the rig was never set up, run"
            )
        raise RipError(
            f"{problem} {setup}; or if it is built as the reference rig, pass {how_to_assume}."
        )
