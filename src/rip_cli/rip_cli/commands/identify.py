"""Measure the rig, so that training and the simulator match it.

  rip identify --rig FILE              probe the rig, with its pole hanging
  rip identify RECORDING [--rig FILE]  fit a recording of a probe, or of balancing
  rip identify LOG.csv                 fit a swing that any program logged

With --rig, the values and their intervals go into the rig file, and the commands
that take --rig use them from then on.
"""

import argparse
import json
import logging
import os
from pathlib import Path

from rip_cli import confirmation, options
from rip_common.errors import RipError
from rip_common.program import command_line

log = logging.getLogger(__name__)

_PROBE_SECONDS = (10, 20, 28)  # least, usual and most
_LOG_FLAGS = ("time_column", "angle_column", "arm_column", "angle_unit", "rate", "counts_per_turn")
_RECORDING_FLAGS = ("rig", "out", "residual")
_PROBE_FLAGS = ("imu_port", "motor_port", "seconds", "assume_reference")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        nargs="?",
        metavar="RECORDING | LOG.csv",
        help="a recording's folder, or any program's table (default: probe the rig)",
    )
    parser.add_argument("--rig", type=Path, metavar="FILE", help="the rig file to update")
    options.add_ports(parser)
    options.add_yes(parser)
    options.add_assume_reference(parser)
    parser.add_argument(
        "--seconds",
        type=options.positive_number,
        metavar="N",
        help="length of the probe, from {0} to {2} (default: {1})".format(*_PROBE_SECONDS),
    )
    parser.add_argument(
        "--residual",
        action="store_true",
        help="also try a small network for torques that the equations miss, such as a cable's",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write the recording, report, models and ranges to this new folder "
        "(default: one beside the rig file)",
    )
    options.add_json(parser)
    add = parser.add_argument_group("what a log cannot say for itself").add_argument
    add("--time-column", metavar="C", help="the time, by name or number (default: found)")
    add("--angle-column", metavar="C", help="the pole's angle or rate (default: found)")
    add("--arm-column", metavar="C", help="the arm's angle, or none (default: found)")
    add("--angle-unit", choices=("rad", "deg", "turns"), help="the pole's (default: found)")
    add("--rate", type=options.positive_number, metavar="HZ", help="rows a second, with no time")
    add("--counts-per-turn", type=options.positive_number, metavar="N", help="the encoder's")
    parser.set_defaults(extras=lambda arguments: ["lab" if _is_log(arguments.source) else "train"])


def run(arguments: argparse.Namespace) -> int:
    if (source := arguments.source) and not os.path.exists(source):  # noqa: PTH110 (never raises)
        raise RipError(f"{source} does not exist. Give a recording's folder, or a CSV log.")
    if _is_log(source):
        options.refuse(arguments, _RECORDING_FLAGS + _PROBE_FLAGS, "a log")
        return _fit_log(arguments)
    if source and source.suffix == ".yaml" and source.stem != "metadata":
        probe = command_line("identify", "--rig", source)
        raise RipError(f"{source} is not a recording. If it is a rig file, run: {probe}")
    if source:
        options.refuse(arguments, _LOG_FLAGS + _PROBE_FLAGS, "a recording")
    elif arguments.rig:
        options.refuse(arguments, _LOG_FLAGS, "a live rig")
    else:
        raise RipError("Nothing to identify. Give --rig FILE, a recording or a CSV log.")
    return _fit_rig(arguments)


def _is_log(source: Path | None) -> bool:
    return bool(source and not source.is_dir() and source.suffix not in (".mcap", ".yaml", ".db3"))


def _fit_log(arguments: argparse.Namespace) -> int:
    from rip_lab.identification.swing_logs.fit import LogOptions, fit_log

    if arguments.angle_unit and arguments.counts_per_turn:
        raise RipError("--angle-unit and --counts-per-turn both give the unit. Leave one out.")
    fit = fit_log(arguments.source, LogOptions(*(getattr(arguments, flag) for flag in _LOG_FLAGS)))
    print(json.dumps(fit.as_json()) if arguments.json else fit.as_text(), flush=True)
    for warning in fit.warnings:
        log.warning(warning)
    return 0


def _fit_rig(arguments: argparse.Namespace) -> int:
    if not arguments.source:
        confirmation.end_after_suspension()
    from rip_cli import identification as identify
    from rip_common.rig import Rig
    from rip_common.rig_file import load_rig_to_update
    from rip_common.run_options import require_ports, require_set_up

    path = arguments.rig
    rig = load_rig_to_update(path, ["identified"]) if path else Rig()
    rig.mechanics()  # a bad URDF is better found before the arm moves
    if arguments.source:
        measurement = identify.from_recording(arguments.source, path, rig)
        folder = identify.results_folder(arguments.out, path)
    else:
        least, usual, most = _PROBE_SECONDS
        seconds = arguments.seconds or usual
        if not least <= seconds <= most:
            raise RipError(f"A probe of {seconds:g} s will not do. Give {least} to {most} s.")
        rig = require_ports(rig.with_ports(arguments.imu_port, arguments.motor_port))
        confirmation.require_someone_to_ask(yes=arguments.yes)
        if arguments.yes:  # otherwise the question says what is assumed
            require_set_up(rig, path, assume_reference=arguments.assume_reference)
        folder = identify.results_folder(arguments.out, path)
        confirmation.confirm(identify.notice(rig, seconds), yes=arguments.yes)
        assert folder
        measurement = identify.from_live_rig(rig, seconds, folder)

    log.info("Fitting the model.")
    results, saved = identify.fit_and_save(measurement, path, folder, residual=arguments.residual)
    if arguments.json:
        print(json.dumps(results.as_json() | {"folder": folder and str(folder), "saved": saved}))
    else:
        print(results.as_text(), flush=True)
    for warning in results.warnings:
        log.warning(warning)
    if folder:
        log.info(f"The report, and the files for MuJoCo and Isaac Lab, are in {folder}")
    if saved:
        train = command_line("train", "--rig", path, "--out", "mine.onnx")
        log.info(f"Wrote {path}. Next: {train}")
    elif results.fit.identified.settled_values and not (path or measurement.warnings):
        log.info("To keep these values, add --rig FILE.")
    return 0
