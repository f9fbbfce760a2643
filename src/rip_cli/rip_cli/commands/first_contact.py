"""Measure what the emulators only assume, and write one file that you can send us.

It guides you through ten steps in about three minutes, and asks before each that moves
the arm. A rig that was never set up is set up first. Otherwise the rig file stays as it
is. Ctrl-C keeps what has been measured. The file holds no names, paths or serial numbers.
It exits with 1 if a step fails.
"""

import argparse
import json
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from rip_cli import confirmation, options
from rip_cli.keyboard import stoppable_motion
from rip_common.errors import EXIT_FAILED, RipError
from rip_common.logs import write_stderr
from rip_common.output_paths import check_output_path

log = logging.getLogger(__name__)


@dataclass
class _OwnerAtTerminal:
    is_present: bool

    watching = staticmethod(stoppable_motion)

    def tell(self, text: str) -> None:
        write_stderr(f"{text}\n")

    def agrees(self, notice: str) -> bool:
        return confirmation.agrees(notice, yes=not self.is_present)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rig(parser, required=True)
    options.add_ports(parser)
    options.add_encoder(parser)
    text = "write the result to this new file (default: first-contact-DATE-TIME.json)"
    parser.add_argument("--out", type=Path, metavar="FILE", help=text)
    text = "take only these steps, which docs/first-contact.md lists"
    parser.add_argument("--only", nargs="+", metavar="STEP", help=text)
    options.add_yes(parser)
    options.add_json(parser)
    parser.set_defaults(
        extras=lambda given: ["train" if "identify" in (given.only or ["identify"]) else "lab"]
    )


def run(arguments: argparse.Namespace) -> int:
    confirmation.require_someone_to_ask(yes=arguments.yes)
    confirmation.end_after_suspension()
    from rip_cli.commissioning.plan import choose_ports
    from rip_cli.first_contact.record import Record, StepRecord
    from rip_cli.first_contact.session import Session
    from rip_cli.first_contact.steps import STEPS, run_steps
    from rip_common.discovery import is_hardware
    from rip_common.realtime import settle_interpreter
    from rip_common.rig_file import load_rig_to_update
    from rip_common.run_options import require_ports
    from rip_drivers.port import SerialHost

    if unknown := set(arguments.only or ()) - STEPS.keys():
        raise RipError(f"There is no step {min(unknown)!r:.80}. Choose from: {', '.join(STEPS)}.")
    path = arguments.out or Path(time.strftime("first-contact-%Y-%m-%d-%H%M%S.json"))
    check_output_path(path, ".json")
    if path.exists():
        raise RipError(f"{path} exists, and may hold an earlier run. Name a new file.")
    host, ports = SerialHost(), (arguments.imu_port, arguments.motor_port)
    rig = load_rig_to_update(arguments.rig, [])
    if arguments.encoder not in (None, rig.imu.counts_per_turn):
        rig = rig.with_encoder(arguments.encoder).model_copy(update={"calibrated": False})
    rig.mechanics()  # a bad URDF is better found before the arm moves
    if rig.motor.has_users_driver:
        rig = require_ports(rig.with_ports(*ports))
    else:
        rig = choose_ports(host, rig, *ports)
    settle_interpreter()

    steps = {name: StepRecord() for name in STEPS if name in (arguments.only or STEPS)}
    files = [each.driver for each in (rig.imu, rig.motor) if each.has_users_driver]
    private = [str(each) for each in (arguments.rig, rig.imu.port, rig.motor.port, *files)]
    record = Record(path, steps, not is_hardware(str(rig.motor.port)), private)
    try:
        run_steps(Session(host, rig, arguments.rig, _OwnerAtTerminal(not arguments.yes)), record)
    finally:
        if path.exists():
            say = log.info if arguments.json else print
            say(f"\nWrote {path}. Read it, and send it to us if you will.")
    failed = [name for name, step in steps.items() if step.status == "failed"]
    if arguments.json:
        print(json.dumps({"out": str(path), "failed": failed}))
    elif failed:
        print(f"Failed: {', '.join(failed)}.")
    return EXIT_FAILED if failed else 0
