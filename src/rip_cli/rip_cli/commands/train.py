"""Train a policy for the rig, in seconds and without a GPU.

It trains on randomised copies of the rig, centred on what rip setup and rip identify measured,
and checks the result on the MuJoCo plant before writing it. The same seed gives the same file.
A policy that is already there is kept. Ctrl-C stops early and keeps what has been learned.
It exits with 1 if the policy does not balance.
"""

import argparse
import json
import logging
from pathlib import Path

from rip_cli import options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(extras=lambda arguments: [] if arguments.print_config else ["train"])
    options.add_rig(parser)
    result = parser.add_mutually_exclusive_group(required=True)
    result.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="write the policy here, as NAME.onnx, and its learning curve as NAME.training.html",
    )
    result.add_argument(
        "--print-config",
        action="store_true",
        help="print the settings in force as a commented file for --config, and train nothing",
    )
    parser.add_argument(
        "--task",
        choices=("balance", "swing-up"),
        default="balance",
        help="balance (default), or swing-up: one policy that also gets the pole up",
    )
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="YAML with ranges, cost weights, network size and contract; flags win over it",
    )
    parser.add_argument(
        "--method",
        choices=("refined", "dagger", "ppo", "mso"),
        help="dagger clones an expert; refined (default) then improves the clone by gradients "
        "through the twin; ppo learns the published reward, and does not hold the arm; mso makes "
        "one policy for all rigs, like the shipped one, in minutes",
    )
    parser.add_argument(
        "--preset",
        choices=("default", "published", "wide"),
        help="what is randomised: this rig with a real servo (default), the published Isaac Lab "
        "recipe, or rigs of every usual size",
    )
    parser.add_argument(
        "--iterations",
        type=options.whole_number(1, 100_000),
        metavar="N",
        help="how long to train (default: 60 for refined, 10 for dagger, 150 for ppo, 15 for mso)",
    )
    options.add_seed(parser)
    parser.set_defaults(seed=None)  # so that a config's seed counts
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from rip_common.errors import EXIT_FAILED, EXIT_INTERRUPTED
    from rip_common.output_paths import check_output_path
    from rip_common.realtime import ExitRequest
    from rip_common.rig_file import load_rig
    from rip_lab.training.config import load_config
    from rip_lab.training.config_text import as_text, as_values

    rig = load_rig(arguments.rig)
    flags = {key: getattr(arguments, key) for key in ("preset", "method", "seed", "iterations")}
    config = load_config(arguments.config).changed(**flags)
    values = as_values(config, rig)
    if arguments.print_config:
        print(json.dumps(values) if arguments.json else as_text(config, rig))
        return 0
    check_output_path(arguments.out, ".onnx")

    # JAX takes a while to load, so a mistake in the arguments is reported first.
    from tqdm import tqdm

    from rip_lab.swing_up.task import SwingUpTraining
    from rip_lab.training.export import export
    from rip_lab.training.methods import Training

    task = SwingUpTraining if arguments.task == "swing-up" else Training
    training, objective = task(rig, config=config), config.objectives[0]
    weights = ", ".join(f"{key} {weight:g}" for key, weight in values[objective].items())
    log.info(f"Training for {rig.description}, by this {objective}: {weights}...")
    exit_request, history = ExitRequest(), []
    with tqdm(training, unit="iteration", leave=False, disable=None) as bar:
        for checkpoint in bar:
            history.append(checkpoint)
            bar.set_description(checkpoint.stage, refresh=False)
            if exit_request.made:
                log.info("Stopping, and keeping what has been learned.")
                break
    log.info("Checking it on the MuJoCo plant...")
    result = export(training, history, arguments.out)

    if arguments.json:
        print(json.dumps(result.as_object()))
    else:
        for label, figure in result.acceptance.in_words().items():
            print(f"{label:<21}{figure}")
        print(f"Wrote {result.policy}, and its learning curve to {result.learning_curve}.")
    if not result.finished:
        return EXIT_INTERRUPTED
    if not result.acceptance.passed:
        log.error(
            f"{result.acceptance.verdict}, so {arguments.out} was not written. Try the default "
            "method, preset and config with more --iterations, or a higher "
            "motor.velocity_i_gain in the rig file."
        )
        return EXIT_FAILED
    return 0
