"""The steps of `rip identify`: get ticks from the rig or a recording, fit them, keep the result."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from rip_bringup.session import open_loop
from rip_cli import provenance
from rip_cli.commissioning.permit import Permit
from rip_cli.keyboard import stoppable_motion
from rip_common import realtime
from rip_common.errors import RipError
from rip_common.identified import Identified
from rip_common.output_paths import prepare_recording_directory
from rip_common.ports import Host
from rip_common.program import command_line
from rip_common.rig import Rig
from rip_common.rig_file import load_rig, load_rig_to_update, update_rig_file
from rip_common.signals import State
from rip_common.tick import Ticks
from rip_control.motions.probe import REACH_RAD, Probe
from rip_control.stepping import run_manoeuvre
from rip_drivers.dynamixel.survey import clear_alert
from rip_drivers.port import SerialHost
from rip_lab.current_mode import is_in_current_mode
from rip_lab.recording import read_recording
from rip_telemetry.recording import RunInfo, StateChange, write_recording

if TYPE_CHECKING:
    from rip_lab.identification.results import Results

log = logging.getLogger(__name__)

_SLOWEST_CLOCK = 0.9  # the probe is timed by the sensor


@dataclass(frozen=True)
class Measurement:
    """Ticks to fit, and the rig that they are of."""

    ticks: Ticks
    rig: Rig  # that the result is for
    ran: Rig  # as it was set when the ticks were taken
    is_live: bool = False
    warnings: tuple[str, ...] = ()


def notice(rig: Rig, seconds: float) -> str:
    assumed = (
        "This rig was never set up, so the reference mounting is assumed, and lasting settings of "
        "the servo and the sensor may be changed. rip setup measures the mounting.\n"
    )
    return (
        f"{'' if rig.calibrated else assumed}"
        f"For {seconds:g} s the arm will move up to {math.degrees(REACH_RAD):.0f}° either way, and "
        "swing the pole about 30°. Let the pole hang still, and keep clear. Space stops it."
    )


def results_folder(out: Path | None, rig_path: Path | None) -> Path | None:
    """A folder that the user names is made now, so that a bad one stops us before the probe."""
    if out:
        return prepare_recording_directory(out)
    stamp = time.strftime("%Y-%m-%d-%H%M%S")
    return rig_path and rig_path.with_name(f"{rig_path.stem}-identified") / stamp


def probe_rig(
    host: Host,
    rig: Rig,
    seconds: float,
    interrupted: Callable[[float], object] = lambda _: False,
    seed: int = 0,
) -> Ticks:
    """Ends with torque off, however it ends. `interrupted` is told the seconds that have passed."""
    probe: Probe | None = None
    permit = Permit(host, lambda: interrupted(probe.elapsed_s if probe else 0.0))
    permit.require()
    clear_alert(permit, rig.motor)
    permit.require()
    with open_loop(permit, rig) as loop:
        probe = Probe(seconds, loop.servo.travel_rad, seed)
        try:
            ticks = run_manoeuvre(loop, probe, seconds / _SLOWEST_CLOCK, permit.is_withdrawn)
        finally:
            permit.require_unexpired()
    if probe.problem:
        raise RipError(f"{probe.problem} Torque is off, and the rig file is unchanged.")
    return ticks


def from_live_rig(rig: Rig, seconds: float, folder: Path) -> Measurement:
    realtime.settle_interpreter()
    bar_format = "Probing {bar} {n:.0f} of {total:.0f} s"
    try:
        with (
            stoppable_motion() as is_wanted_to_end,
            tqdm(total=seconds, bar_format=bar_format, leave=False, disable=None) as bar,
        ):

            def interrupted(elapsed_s: float) -> bool:
                if elapsed_s > bar.n + 0.5:
                    bar.update(elapsed_s - bar.n)
                return is_wanted_to_end()

            with realtime.control_priority():
                ticks = probe_rig(SerialHost(), rig, seconds, interrupted)
    except KeyboardInterrupt:
        log.info("The probe was stopped. Torque is off, and the rig file is unchanged.")
        raise

    info = RunInfo(
        rig.model_dump_json(exclude_defaults=True), rig.robot_description(use_mock_hardware=False)
    )
    began = StateChange(float(ticks["time_s"][0]), State.PROBING, "Measuring the rig.")
    write_recording(folder / "recording", ticks, [began], info)
    log.info(f"Torque is off. The probe is recorded in {folder / 'recording'}")
    assumed = () if rig.calibrated else ("The rig was never set up: its mounting is assumed.",)
    return Measurement(ticks, rig, rig, is_live=True, warnings=assumed)


def from_recording(path: Path, rig_path: Path | None, rig: Rig) -> Measurement:
    """Refuses one that is not of the rig in `rig_path`, if that is given."""
    recording = read_recording(path, observations=False)
    if is_in_current_mode(recording):
        raise RipError(
            f"{path} is of a torque policy, so it cannot show how the servo follows speed goals. "
            "Probe the rig with rip identify --rig FILE, or record a policy that commands speeds."
        )
    ran, is_mock = recording.rig.model_copy(update={"urdf": None}), recording.info.use_mock_hardware
    if rig_path:
        if is_mock or provenance.is_practice(ran, rig):
            raise RipError(_not_for(rig_path, f"{path} is a recording of the simulator"))
        if difference := provenance.difference(ran, rig):
            raise RipError(_not_for(rig_path, f"{path} is of another rig: {difference}"))
    simulated = ["This is a recording of mock hardware, so these are the simulator's values."]
    warnings = (*recording.damage, *simulated * is_mock)
    return Measurement(recording.ticks, rig if rig_path else ran, ran, warnings=warnings)


def _not_for(rig_path: Path, cause: str) -> str:
    probe = command_line("identify", "--rig", rig_path)
    return f"{cause}, so {rig_path} is unchanged. Leave out --rig, or probe the rig: {probe}"


def fit_and_save(
    measurement: Measurement, rig_path: Path | None, folder: Path | None, *, residual: bool
) -> tuple["Results", bool]:
    """Also says whether the rig file took the values. Any failure leaves that as it was."""
    # JAX starts threads, which must not run beside the probe.
    from rip_lab.identification.results import Results
    from rip_lab.identification.rig_fit import fit_rig

    fit = fit_rig(measurement.ticks, measurement.ran, residual=residual)
    changes: dict[str, Any] = {"identified": fit.identified.model_dump()}
    warnings = list(measurement.warnings)
    objection = rig_path and _objection(measurement, rig_path, fit.identified)
    if objection:
        warnings.append(objection)
    elif rig_path and fit.handedness == "mirrored" and _needs_mirroring(measurement):
        changes["motor"] = {"direction": -measurement.rig.motor.direction}
        warnings.append(
            f"This rig is mirrored, so motor.direction is now {-measurement.rig.motor.direction}, "
            "which gives it the reference handedness. Run rip setup before using a mirrored policy."
        )
    results = Results(fit, measurement.rig, tuple(warnings))
    if folder:
        results.write(folder)
    if not rig_path or objection:
        return results, False
    update_rig_file(rig_path, changes)
    return results, True


def _objection(measurement: Measurement, rig_path: Path, new: Identified) -> str | None:
    """Why the rig file must not take these values."""
    try:
        old = load_rig(rig_path)
    except RipError:  # it is new, or its `identified` is spoilt
        old = load_rig_to_update(rig_path, ["identified"])
    if provenance.is_practice(measurement.ran, old):
        return f"{rig_path} is unchanged: it is for real devices, and these ports are stand-ins."
    if not measurement.is_live and (cause := provenance.contradiction(new, old)):
        return _not_for(rig_path, f"The recording seems to be of another rig: {cause}")
    was_settled = old.identified and old.identified.natural_frequency_rad_s.settled
    if was_settled and not new.natural_frequency_rad_s.settled:
        return (
            f"{rig_path} is unchanged: its values are settled, and these are not. "
            "If the rig has changed, probe it, or delete the section `identified` first."
        )
    if not (measurement.is_live or new.settled_values):
        return f"{rig_path} is unchanged: this recording settles no value."
    return None


def _needs_mirroring(measurement: Measurement) -> bool:
    """The model, and so every policy trained on it, is of the reference handedness."""
    if measurement.rig.motor.direction != measurement.ran.motor.direction:
        return False
    if measurement.rig.calibrated:
        raise RipError(
            "The pole swings the other way than when rip setup measured it. Run rip setup again."
        )
    return True
