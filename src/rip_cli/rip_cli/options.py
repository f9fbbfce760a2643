"""Options that several commands share, so that they read alike everywhere."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rip_common import run_options
from rip_common.errors import RipError
from rip_common.run_options import OPTIONS, PARTS, RunOptions
from rip_common.servo_datasheets import supported_name
from rip_sim.faults import FAULTS


def add_rig(parser: argparse.ArgumentParser, *, required: bool = False) -> None:
    text = "the rig file" if required else "the rig file (default: the reference rig)"
    parser.add_argument("--rig", type=Path, metavar="FILE", required=required, help=text)


def add_servo(parser: argparse.ArgumentParser) -> None:
    def model(text: str) -> str:
        try:
            return supported_name(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"{text!r:.40}: {error}") from error

    text = "a Dynamixel of the X series, such as XL430 or XC330-M288 (default: the rig's)"
    parser.add_argument("--servo", type=model, metavar="MODEL", help=text)


def add_encoder(parser: argparse.ArgumentParser) -> None:
    text = "the pole has an encoder with so many counts a turn, four for each of its lines"
    parser.add_argument("--encoder", type=whole_number(200, 10**7), metavar="COUNTS", help=text)


def add_run_options(parser: "argparse._ActionsContainer", *names: str) -> None:
    for name in names:
        option, default = OPTIONS[name], getattr(RunOptions, name)
        details: dict[str, Any] = {"help": option.text, "metavar": option.metavar}
        if isinstance(default, bool):
            details = {"help": "do not " * default + option.text, "action": "store_true"}
        elif isinstance(default, float):
            details["type"] = positive_number
        elif name == "only":
            details |= {"nargs": "+", "choices": PARTS}
        elif option.separator:
            details |= {
                "action": "append",
                "default": [],
                "help": f"{option.text}; may be repeated",
            }
        parser.add_argument(_flag(name), **details)


def given_run_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, option in OPTIONS.items():
        value = getattr(arguments, _flag(name)[2:].replace("-", "_"), None)
        if value is True:
            given[name] = not getattr(RunOptions, name)
        elif value:
            given[name] = option.separator.join(value) if option.separator else value
    return given


def _flag(name: str) -> str:
    return OPTIONS[name].flag or f"--{name.replace('_', '-')}"


def add_ports(parser: "argparse._ActionsContainer") -> None:
    add_run_options(parser, "imu_port", "motor_port")


def add_contract(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser, "contract")


def add_assume_reference(parser: "argparse._ActionsContainer") -> None:
    add_run_options(parser, "assume_reference")


def add_faults(parser: argparse.ArgumentParser) -> None:
    add_run_options(parser, "faults")
    parser.epilog = "faults:\n" + "\n".join(
        f"  {name:<17}{kind.description}" for name, kind in FAULTS.items()
    )


def add_seed(parser: "argparse._ActionsContainer") -> None:
    text = "the seed of everything random (default: 0)"
    parser.add_argument("--seed", type=whole_number(0, 2**64), default=0, metavar="N", help=text)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object on stdout")


def add_yes(parser: "argparse._ActionsContainer") -> None:
    text = "do not ask before moving the arm, or changing a device's settings"
    parser.add_argument("--yes", action="store_true", help=text)


def refuse(
    arguments: argparse.Namespace, flags: tuple[str, ...], what: str, step: str = "Leave it out."
) -> None:
    for flag in flags:
        if getattr(arguments, flag):
            raise RipError(f"--{flag.replace('_', '-')} does not apply to {what}. {step}")


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {least} to {most}")
        return int(text)

    return parse


def positive_number(text: str) -> float:
    try:
        return run_options.positive_number(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
