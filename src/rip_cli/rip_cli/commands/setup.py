"""Find and configure the devices, and measure the mounting, the pole and the base.

Let the pole hang still. This shows the settings that it will change for good and asks,
rocks the arm gently for about ten seconds, and writes the rig file. What you have
put in that file stays.
"""

import argparse
import json
from contextlib import ExitStack

from rip_cli import confirmation, options
from rip_cli.keyboard import stoppable_motion
from rip_common.program import command_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rig(parser, required=True)
    options.add_ports(parser)
    options.add_encoder(parser)
    options.add_run_options(parser, "home_here")
    options.add_yes(parser)
    options.add_json(parser)
    parser.epilog = "A port that is neither given nor in the rig file is found by its USB identity."


def run(arguments: argparse.Namespace) -> int:
    confirmation.require_someone_to_ask(yes=arguments.yes)
    with ExitStack() as motion:
        # With --yes the command is itself the request to move, so a stop counts from now on.
        early_stop = motion.enter_context(stoppable_motion()) if arguments.yes else None

        from rip_cli.commissioning import messages
        from rip_cli.commissioning.permit import Permit
        from rip_cli.commissioning.plan import carry_out, choose_ports, make_plan
        from rip_cli.commissioning.rig_values import MEASURED_KEYS
        from rip_common.realtime import control_priority, settle_interpreter
        from rip_common.rig_file import load_rig_to_update, update_rig_file
        from rip_drivers.port import SerialHost

        replaced_keys = [*MEASURED_KEYS, *["safety.arm_zero_deg"] * arguments.home_here]
        host, rig = SerialHost(), load_rig_to_update(arguments.rig, replaced_keys)
        rig = rig.with_encoder(arguments.encoder)
        settle_interpreter()
        rig = choose_ports(host, rig, arguments.imu_port, arguments.motor_port)
        if early_stop:
            permit = Permit(host, early_stop)
            plan = make_plan(permit, rig, permit.require)
        else:
            plan = make_plan(host, rig)
        confirmation.confirm(messages.notice(plan), yes=arguments.yes)
        stop_requested = early_stop or motion.enter_context(stoppable_motion())
        values = carry_out(host, plan, stop_requested, control_priority)
    update_rig_file(arguments.rig, values)
    if arguments.json:
        print(json.dumps(values))
        return 0
    print(messages.result(values))
    print(f"Wrote {arguments.rig}. Torque is off.")
    print(f"Next: {command_line('run', '--rig', arguments.rig)}")
    return 0
