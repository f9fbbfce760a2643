"""Measure how well policies balance, and which is better: simulated, or on the rig.

  rip evaluate A B ...                      on randomised copies of the rig
  rip evaluate A B ... --on-rig --rig FILE  by trials on the devices, unattended

Simulated, the policies meet the same episodes, and success is drawn over start angle,
delay, servo lag and servo gain. On the rig they take turns, the arm gives the disturbances,
and each figure stands beside the model's prediction. The same command goes on after a stop.
--contract is for A alone, so one file given twice shows what a contract changes.
"""

import argparse
import json
import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rip_bringup.assets import SHIPPED_POLICY
from rip_cli import confirmation, options
from rip_common.errors import RipError

if TYPE_CHECKING:
    from rip_common.rig import Rig
    from rip_lab.evaluation.runner import PolicyUnderTest

log = logging.getLogger(__name__)

_EPISODES, _TRIALS, _CSV = 100, 10, Path("trials.csv")
_RIG_FLAGS = ("trials", "yes", "imu_port", "motor_port", "assume_reference")
_BACKGROUND_NICENESS = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policies",
        type=Path,
        nargs="*",
        default=[SHIPPED_POLICY],
        metavar="POLICY",
        help="ONNX files, or controllers in Python (default: the shipped policy)",
    )
    options.add_rig(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("evaluation.html"),
        metavar="FILE",
        help="write the page of plots here (default: evaluation.html)",
    )
    parser.add_argument(
        "--csv",
        type=Path,
        metavar="FILE",
        help="write a row for each success rate here; with --on-rig, a row for each trial, and "
        f"the recordings beside it (default there: {_CSV})",
    )
    options.add_contract(parser)
    options.add_json(parser)
    simulated = parser.add_argument_group("simulated")
    simulated.add_argument(
        "--episodes",
        type=options.whole_number(1, 20_000),
        metavar="N",
        help=f"episodes behind each headline figure; the plots get more too (default: {_EPISODES})",
    )
    options.add_seed(simulated)
    on_rig = parser.add_argument_group("on the rig")
    on_rig.add_argument("--on-rig", action="store_true", help="run trials on the devices")
    on_rig.add_argument(
        "--trials",
        type=options.whole_number(1, 1000),
        metavar="N",
        help=f"for each policy (default: {_TRIALS})",
    )
    options.add_yes(on_rig)
    options.add_ports(on_rig)
    options.add_assume_reference(on_rig)


def run(arguments: argparse.Namespace) -> int:
    from rip_common.output_paths import check_output_path, require_suffix
    from rip_common.rig_file import load_rig
    from rip_lab.evaluation.runner import PolicyUnderTest

    if arguments.on_rig:
        options.refuse(arguments, ("episodes", "seed"), "trials on the rig")
    else:
        options.refuse(arguments, _RIG_FLAGS, "a simulation", "Add --on-rig, or leave it out.")
    rig = load_rig(arguments.rig)
    check_output_path(arguments.out, ".html")
    require_suffix(arguments.out, ".html")
    if csv_path := arguments.csv or (arguments.on_rig and _CSV):
        check_output_path(csv_path, ".csv", flag="--csv")
        require_suffix(csv_path, ".csv", flag="--csv")
    first, *others = arguments.policies
    policies = [PolicyUnderTest(first, tuple(arguments.contract)), *map(PolicyUnderTest, others)]
    (_on_rig if arguments.on_rig else _simulated)(arguments, rig, policies)
    log.info(f"Wrote the page to {arguments.out}.")
    return 0


def _simulated(arguments: argparse.Namespace, rig: "Rig", tested: list["PolicyUnderTest"]) -> None:
    from rip_lab.evaluation import summary, table
    from rip_lab.evaluation.runner import evaluate

    if arguments.csv:
        table.require_replaceable(arguments.csv)
    evaluation = evaluate(tested, rig, arguments.episodes or _EPISODES, arguments.seed)
    if arguments.json:
        print(json.dumps(summary.as_object(evaluation) | {"out": str(arguments.out)}))
    else:
        print(summary.as_text(evaluation), flush=True)
    summary.write_evaluation_page(evaluation, arguments.out)
    if arguments.csv:
        table.write_csv(evaluation, arguments.csv)
        log.info(f"Wrote the success rates to {arguments.csv}.")


def _on_rig(arguments: argparse.Namespace, rig: "Rig", tested: list["PolicyUnderTest"]) -> None:
    confirmation.end_after_suspension()
    from rip_cli.trials import experiment, prediction
    from rip_cli.trials.sitting import sitting_on_devices
    from rip_common.run_options import require_ports, require_set_up
    from rip_lab.evaluation.on_rig.journal import Journal
    from rip_lab.evaluation.on_rig.records import PREDICTED_TRIALS
    from rip_lab.evaluation.on_rig.summary import TrialSummary
    from rip_lab.workers import worker_pool

    csv_path = arguments.csv or _CSV
    rig = rig.with_ports(arguments.imu_port, arguments.motor_port)
    policies = [experiment.load(each, rig) for each in tested]
    journal = Journal(csv_path, rig, [*map(experiment.identity, tested, policies)])
    kept, total = len(journal.trials), (arguments.trials or _TRIALS) * len(policies)
    if kept:
        log.info(
            f"{journal.folder} holds {kept} of these trials. For new ones, name another --csv."
        )
    if kept < total:
        require_set_up(rig, arguments.rig, assume_reference=arguments.assume_reference)
        require_ports(rig)
        confirmation.require_someone_to_ask(yes=arguments.yes)
        confirmation.confirm(experiment.notice(rig, total - kept), yes=arguments.yes)

    predict = partial(prediction.simulate, rig=rig, trials=PREDICTED_TRIALS)
    with worker_pool(len(tested), _BACKGROUND_NICENESS) as pool:
        predicted = pool.map_async(predict, tested, chunksize=1)
        try:
            if kept < total:
                with sitting_on_devices(rig) as sitting:
                    experiment.run_trials(sitting, rig, policies, journal, total)
        except (KeyboardInterrupt, RipError):
            if journal.trials:
                log.info(
                    f"{len(journal.trials)} of {total} trials are kept in {csv_path}. "
                    "Run the same command to go on."
                )
            raise
        journal.write_csv()
        log.info(f"The trials are in {csv_path}, and their recordings in {journal.folder}.")
        if not predicted.ready():
            log.info("Running them on the model...")
        summary = TrialSummary(rig, journal, predicted.get())
    if arguments.json:
        paths = {"out": arguments.out, "csv": csv_path, "recordings": journal.folder}
        print(json.dumps(summary.as_object() | {key: str(path) for key, path in paths.items()}))
    else:
        print(summary.as_text(), flush=True)
    summary.write_page(arguments.out)
