"""Tune the shipped policy on the rig itself, by a few trials.

It is for what the rig's model leaves out: a weak supply, a stiff bearing, a cable's pull,
a sloping base, a loose horn or a weight. It needs no JAX. What fresh trials confirm goes
into the rig file, and the commands that take --rig use it from then on.
"""

import argparse
import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rip_bringup.assets import SHIPPED_POLICY
from rip_cli import confirmation, options
from rip_common.errors import EXIT_FAILED, RipError
from rip_common.program import command_line

if TYPE_CHECKING:
    from rip_cli.trials.adapting import Adaptation

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rig(parser, required=True)
    parser.add_argument(
        "--policy",
        type=Path,
        default=SHIPPED_POLICY,
        metavar="FILE",
        help="one from rip train --method mso (default: the shipped one)",
    )
    options.add_ports(parser)
    options.add_yes(parser)
    options.add_assume_reference(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    confirmation.end_after_suspension()
    from rip_cli import provenance
    from rip_cli.trials import adapting, sitting
    from rip_common.rig_file import load_rig, load_rig_to_update, update_rig_file
    from rip_common.run_options import require_ports, require_set_up

    path: Path = arguments.rig
    described = load_rig(path)
    load_rig_to_update(path)
    require_set_up(described, path, assume_reference=arguments.assume_reference)
    rig = require_ports(described.with_ports(arguments.imu_port, arguments.motor_port))
    if provenance.is_practice(rig, described):
        raise RipError(f"{path} is for real devices, and these ports are stand-ins. Use a copy.")
    adapter = adapting.Adapter(arguments.policy, rig)
    confirmation.require_someone_to_ask(yes=arguments.yes)
    length = f"Up to {adapting.MOST_TRIALS} trials will take {adapting.MOST_S:g} s."
    confirmation.confirm(f"{length} {sitting.NOTICE}", yes=arguments.yes)
    try:
        with sitting.sitting_on_devices(rig) as opened:
            result = adapter.run(opened)
    except KeyboardInterrupt:
        log.info("The trials were stopped. Torque is off, and the rig file is unchanged.")
        raise

    saved = result.conclusion == "better"
    if saved:
        update_rig_file(path, {"adapted": result.adapted.model_dump()})
    if arguments.json:
        figures = {
            "conclusion": result.conclusion,
            "saved": saved,
            "offset": result.adapted.offset,
            "cost_before": result.before.cost,
            "cost_after": result.after.cost,
            "seconds": result.seconds,
            "trials": [asdict(each) | {"cost": each.cost} for each in result.trials],
        }
        print(json.dumps(figures))
    else:
        print(_in_words(result, path), flush=True)
    return EXIT_FAILED if result.conclusion == "falls" else 0


def _in_words(result: "Adaptation", path: Path) -> str:
    from rip_cli.trials.adapting import offset_in_words

    before, after = result.before, result.after
    costs = f"the cost went from {before.cost:.3f} to {after.cost:.3f}"
    effort = f"{len(result.trials)} trials in {result.seconds:.0f} s"
    unchanged = f"{path} is unchanged."
    match result.conclusion:
        case "better":
            falls = ", with fewer falls" * before.fell
            return (
                f"Adapted, by {effort}: {offset_in_words(after.offset)}.\n"
                f"In fresh trials {costs}{falls}. Wrote {path}. "
                "It may stand less added delay than before, which rip check measures.\n"
                f"Next: {command_line('run', '--rig', path, '--swing-up')}"
            )
        case "nothing_to_gain" if result.was_hurried:
            return (
                f"It found nothing to gain, but there was time for only {effort}. {unchanged} "
                "rip identify and rip train may do better."
            )
        case "nothing_to_gain":
            return f"There was nothing to gain: {effort} found no better policy. {unchanged}"
        case "unconfirmed":
            return (
                f"No gain was confirmed. In fresh trials {costs}, but too unevenly to tell from "
                f"chance. {unchanged}"
            )
        case "falls":
            return (
                f"The pole falls in these trials, and {effort} found no cure. {unchanged} "
                f"Next: {command_line('identify', '--rig', path)}, and then rip train."
            )
