"""Check the computer, the ports and both devices, and say how to fix what is wrong.

It moves nothing, and writes no setting to either device. It exits with 1 if a check
fails; advice alone does not count.
"""

import argparse
import itertools
import json

from rip_cli import options
from rip_common.errors import EXIT_FAILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rig(parser)
    options.add_ports(parser)
    options.add_encoder(parser)
    options.add_json(parser)
    parser.epilog = "A port that is neither given nor in the rig file is found by its USB identity."


def run(arguments: argparse.Namespace) -> int:
    from rip_cli.doctor import result
    from rip_cli.doctor.checks import check_devices, check_rig_file, setup_command
    from rip_cli.doctor.computer import check_computer
    from rip_common.rig_file import load_rig
    from rip_drivers.port import SerialHost

    ports = (arguments.imu_port, arguments.motor_port)
    rig = load_rig(arguments.rig).with_encoder(arguments.encoder).with_ports(*ports)
    setup = setup_command(arguments.rig, *ports, arguments.encoder)
    checks = []
    for each in itertools.chain(
        check_computer(),
        check_rig_file(rig, arguments.rig, setup),
        check_devices(SerialHost(), rig, setup),
    ):
        checks.append(each)
        if not arguments.json:
            print(result.as_text(each), flush=True)
    print(json.dumps(result.as_json(checks)) if arguments.json else f"\n{result.verdict(checks)}")
    return 0 if result.all_passed(checks) else EXIT_FAILED
