"""Balance a simulated pendulum through the real drivers.

The whole stack runs on mock hardware: it swings the pole up and balances it. At a terminal it
waits for the live page to be opened, and runs until Ctrl-C; otherwise it runs for 10 s.
It exits with 1 if the pole fell or never got up.
"""

import argparse
import math
import sys
from dataclasses import replace

from rip_cli import options, stack
from rip_common.logs import write_stderr
from rip_common.run_options import RunOptions
from rip_sim.faults import parse_schedule

_TIME_TO_OPEN_PAGE_S = 20.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    stack.add_arguments(parser)
    text = "have a virtual hand lift the pole: no swing-up"
    parser.add_argument("--lift", action="store_true", help=text)
    options.add_faults(parser)
    parser.set_defaults(extras=lambda arguments: ["sim"] if arguments.no_view else ["sim", "page"])


def run(arguments: argparse.Namespace) -> int:
    run = RunOptions(**options.given_run_options(arguments), use_mock_hardware=True)
    parse_schedule(run.faults)
    if not (run.seconds or sys.stdout.isatty()):
        run = replace(run, seconds=10.0)
    is_watched = not (arguments.lift or run.seconds or run.only) and run.view
    if is_watched:
        write_stderr(
            "The pole swings up when you open the live page or press Shift-U, "
            f"or else in {_TIME_TO_OPEN_PAGE_S:g} s.\n"
        )
    return stack.run_stack(
        replace(run, swing_up=not (arguments.lift or is_watched)),
        as_json=arguments.json,
        must_balance="policy" in run.parts,
        has_namespace=arguments.namespace is not None,
        swing_up_within_s=_TIME_TO_OPEN_PAGE_S if is_watched else math.inf,
    )
