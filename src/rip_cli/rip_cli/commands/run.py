"""Balance the real pendulum.

Nothing moves until you lift the pole from hanging and hold it upright, or ask for a
start or a swing-up. It exits with 1 if the pole fell or the run ended stopped, and
with 2 if it ended in a device's fault or its recording is not whole.
"""

import argparse
from concurrent import futures
from dataclasses import replace
from pathlib import Path

from rip_cli import confirmation, options, stack
from rip_common.run_options import RunOptions

_NOT_SET_UP = (
    "This rig was never set up; rip setup does that. It can be run as if it were the reference "
    "rig, which changes the devices' settings for good. If it is built otherwise, the arm can "
    "run away."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stack.add_arguments(parser)
    options.add_ports(parser)
    options.add_run_options(parser, "swing_up", "assume_reference", "home_here")


def run(arguments: argparse.Namespace) -> int:
    run = RunOptions(**options.given_run_options(arguments))
    if run.drives_real_ports and not run.assume_reference and confirmation.can_ask():
        # In a child, so that this process, which stays, is spared the rig file's parser.
        with futures.ProcessPoolExecutor(1) as child:
            needs_asking = child.submit(_has_ports_but_no_set_up, run).result()
        if needs_asking:
            confirmation.confirm(_NOT_SET_UP, yes=False)
            run = replace(run, assume_reference=True)
    return stack.run_stack(
        run,
        as_json=arguments.json,
        must_balance=run.swing_up,
        has_namespace=arguments.namespace is not None,
    )


def _has_ports_but_no_set_up(run: RunOptions) -> bool:
    from rip_common.rig_file import load_rig

    rig = load_rig(Path(run.rig).expanduser() if run.rig else None)
    rig = rig.with_ports(run.imu_port, run.motor_port)
    return bool(rig.imu.port and rig.motor.port and not rig.calibrated)
