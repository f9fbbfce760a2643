"""Say whether a policy will balance, before anything moves.

It simulates the rig and runs the policy as rip run would. If the pole falls, it tries the usual
mismatches (tap order, term-major history, a flipped sign) and names the one that helps.
Given a network of unknown inputs, it looks for a layout and an action that balance.
Before anything is built, give the pole's and the arm's sizes and --servo: it says whether that
servo is too slow or too weak for that pole, and which others would do.
It exits with 1 unless the policy balances as it is given.
"""

import argparse
import json
import logging
import re
from collections.abc import Callable
from pathlib import Path

from rip_bringup.assets import SHIPPED_POLICY
from rip_cli import options

log = logging.getLogger(__name__)

_SERVO_NAME = re.compile(r"x[a-z]\d{3}[\w-]*", re.IGNORECASE)
_UNITS = {"m": {"m": 1, "cm": 0.01, "mm": 0.001}, "kg": {"kg": 1, "g": 0.001}}
# A flag, its unit, the least and the most, and what it is.
_SIZES = (
    ("pole-length", "m", 0.02, 3.0, "from the hinge to the tip of a uniform pole"),
    ("pole-mass", "kg", 0.001, 5.0, "of that pole"),
    ("arm-length", "m", 0.01, 1.0, "from the servo's axis to the pole"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policy",
        type=Path,
        nargs="?",
        default=SHIPPED_POLICY,
        metavar="POLICY",
        help="an ONNX policy, or a controller in Python (default: the shipped one)",
    )
    options.add_rig(parser)
    parser.add_argument(
        "--urdf",
        type=Path,
        metavar="FILE",
        help="URDF or xacro with the rig's geometry, inertia and handedness; wins over --rig",
    )
    options.add_servo(parser)
    for flag, unit, least, most, text in _SIZES:
        parser.add_argument(
            f"--{flag}",
            dest=_key(flag, unit),
            type=_size(unit, least, most),
            metavar=unit.upper(),
            help=f"{text}, in place of a URDF; units: {', '.join(_UNITS[unit])} "
            "(default: the reference rig's)",
        )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="write one self-contained ONNX file with the contract and recorded pairs; "
        "a mismatch that was found is put right in it, and a policy that it replaces is kept",
    )
    options.add_contract(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from rip_common.errors import EXIT_FAILED, RipError
    from rip_common.extras import require_imports_of
    from rip_common.output_paths import check_output_path
    from rip_common.rig_file import load_rig
    from rip_lab.check import summary
    from rip_lab.check.policy_file import check_file
    from rip_lab.check.sketch import SketchedRig
    from rip_lab.check.verdict import out_text
    from rip_policy.model import OnnxPolicy

    if not arguments.policy.exists() and _SERVO_NAME.fullmatch(str(arguments.policy)):
        raise RipError(
            f"There is no policy {arguments.policy}. For a servo, give --servo {arguments.policy}."
        )
    out: Path | None = arguments.out
    if out and arguments.policy.suffix.lower() == ".py":
        raise RipError(
            "--out writes an ONNX file, and a controller in Python is run as it is. "
            "Leave --out off, and put its contract in CONTRACT."
        )
    if out:
        check_output_path(out, ".onnx")
    rig = load_rig(arguments.rig).with_servo(arguments.servo)
    keys = (_key(flag, unit) for flag, unit, *_ in _SIZES)
    if sizes := {key: size for key in keys if (size := getattr(arguments, key))}:
        if arguments.urdf:
            raise RipError("The pole's and the arm's sizes replace a URDF. Give those, or --urdf.")
        rig = SketchedRig.on(rig, sizes)
    require_imports_of(arguments.policy)
    result = check_file(arguments.policy, arguments.contract, rig, arguments.urdf)
    if not arguments.json:
        print(summary.as_text(result), flush=True)
    kept = None
    if out and isinstance(result.policy, OnnxPolicy):
        from rip_policy.export import rewrite_policy

        if out.exists() and not (result.balances or result.fix):
            out = out.with_suffix(".failed.onnx")
        kept = rewrite_policy(result.policy, result.contract_to_store, out)
        (log.info if arguments.json else print)(out_text(result, out, arguments.out))
    if arguments.json:
        print(json.dumps(summary.as_object(result) | {"out": out, "kept": kept}, default=str))
    return 0 if result.passes else EXIT_FAILED


def _key(flag: str, unit: str) -> str:
    return f"{flag.replace('-', '_')}_{unit}"


def _size(unit: str, least: float, most: float) -> Callable[[str], float]:
    factors = _UNITS[unit]
    small_unit = [*factors][1]

    def parse(text: str) -> float:
        parts = re.fullmatch(
            r"([0-9]*\.?[0-9]+(?:e-?[0-9]+)?) ?([a-z]*)", text.strip().lower()[:40]
        )
        if not parts or parts[2] not in ("", *factors):
            raise argparse.ArgumentTypeError(
                f"cannot read {text!r:.40}. Give a number above zero in {' or '.join(factors)}, "
                f"as in 60{small_unit} or 0.25{unit}"
            )
        number, given = parts.groups()
        fitting = [each for each in factors if least <= float(number) * factors[each] <= most]
        if not given and (others := [number + each for each in fitting if each != unit]):
            raise argparse.ArgumentTypeError(
                f"add the unit to {number}: is it {' or '.join(others)}"
                + (f", or really {number}{unit}?" if unit in fitting else "?")
            )
        if (given or unit) not in fitting:
            raise argparse.ArgumentTypeError(
                f"{number} {given or unit} is not from {least:g} to {most:g} {unit}"
            )
        return float(number) * factors[given or unit]

    return parse
