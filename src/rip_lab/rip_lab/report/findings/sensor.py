"""Findings about the pole's sensor and its link."""

import math
from typing import Literal

import numpy as np

from rip_common.health import LOW_BATTERY_PERCENT
from rip_lab.page import Finding
from rip_lab.report.analysis import Analysis
from rip_lab.report.findings.evidence import RETRAIN, reported
from rip_lab.report.motion import is_shaken
from rip_lab.twin.randomisation import Ranges
from rip_telemetry.statistics import RunStatistics

_DELAY_MARGIN_S = 0.006  # the fit is good to about two ticks
_TILT_BIAS_RAD = 2 * Ranges.pole_bias_rad
_GROSS_BIAS_RAD = math.radians(3)  # all that a fall can show
_MISSED_SHARE, _LEAST_MISSED = 0.03, 5
_LONG_GAP_S, _GAP_TO_FALL_S = 0.04, 1.0


def wrong_gyro(run: Analysis) -> Finding | None:
    if not run.gyro or not run.gyro.is_wrong:
        return None
    scale = run.gyro.scale
    return Finding(
        "The gyro has the wrong sign" if scale < 0 else "The gyro does not match the angle",
        f"It reads {scale:.2f} times the rate at which the tilt changes, where 1 is right.",
        "Run rip setup, which measures the IMU's axes, and rip doctor, which checks its settings.",
    )


def sensor_bias(run: Analysis) -> Finding | None:
    evidence, gyro_rad_s = [], run.figure("gyro_bias_rad_s")
    if (tilt_rad := _tilt_bias_rad(run)) is not None:
        evidence.append(
            f"The {_name(run)} reads {math.degrees(tilt_rad):+.1f}° where the pole is in balance; "
            f"the published recipe trains for ±{math.degrees(Ranges.pole_bias_rad):.2f}°."
        )
    if abs(gyro_rad_s) > Ranges.pole_rate_bias_rad_s:
        evidence.append(
            f"The gyro reads {gyro_rad_s:+.2f} rad/s while the tilt stays the same; the published "
            f"recipe trains for ±{Ranges.pole_rate_bias_rad_s:g} rad/s."
        )
    if not evidence:
        return None
    advice = (
        "Check imu.counts_per_turn, the shaft's coupling, and that the base is level."
        if run.has_encoder
        else "See that the IMU is fixed firmly, then run rip setup with the pole hanging still."
    )
    return Finding(f"The {_name(run)} is biased", " ".join(evidence), advice)


def delay(run: Analysis) -> Finding | None:
    trained_s = run.recording.contract.trained_delay_s
    stamped_s, arm_s = run.reading_ages_s
    imu_s = np.fmax(run.figure("sensor_delay_s"), stamped_s)
    if not max(imu_s, arm_s) > trained_s + _DELAY_MARGIN_S:
        return None
    advice = "A U2D2 holds replies for 16 ms unless its latency timer is set to 1."
    if imu_s >= arm_s and run.has_encoder:
        advice = "Plug the encoder's board straight into the computer, not into a hub."
    elif imu_s >= arm_s:
        advice = "Move the IMU's receiver nearer, or off a USB hub."
    return Finding(
        "The delay is beyond what the policy was trained for",
        f"When a command left, the tilt that it answered was {imu_s * 1e3:.0f} ms old and the "
        f"arm's angle {arm_s * 1e3:.0f} ms. Training covered up to {trained_s * 1e3:.0f} ms.",
        f"{advice} Run rip doctor. If the delay stays, {RETRAIN}",
    )


def lost_frames(run: Analysis) -> Finding | None:
    missing, fate = _missed_ticks(run), _fate_of_frames(run)
    if not missing or fate == "bunched":
        return None
    radio = "Charge the IMU, move its receiver nearer or change its radio channel."
    if fate == "lost":  # which only an IMU's driver counts
        return Finding("IMU frames are lost", f"{missing} The frames never came.", radio)
    return Finding(
        f"{'Encoder' if run.has_encoder else 'IMU'} frames are lost or late",
        f"{missing} The recording cannot tell whether the frames came later or never.",
        "Run rip doctor, which counts the frames.",
    )


def bunched_frames(run: Analysis) -> Finding | None:
    missing = _missed_ticks(run)
    if not missing or _fate_of_frames(run) != "bunched":
        return None
    return Finding(
        "IMU frames arrive in bunches",
        f"{missing} The frames did come, but several at a time, so the radio is not at fault.",
        "Plug the receiver straight into the computer, not into a hub or a virtual machine, and "
        "close programs that keep the computer busy. rip doctor times the link.",
    )


def low_battery(run: Analysis) -> Finding | None:
    _, percent = reported(run, "battery_percent")
    if percent.min(initial=100) >= LOW_BATTERY_PERCENT:
        return None
    evidence = f"It was down to {percent.min():.0f} %."
    return Finding("The IMU's battery is low", evidence, "Charge it.")


def _name(run: Analysis) -> str:
    return "encoder" if run.has_encoder else "IMU"


def _tilt_bias_rad(run: Analysis) -> float | None:
    """If it is large enough to matter."""
    if (bias_rad := run.figures["tilt_bias_rad"]) is not None:
        # A hinge that rubs can hold a tilt that is real.
        held_rad = run.pole.dry_friction_rad_s2 / run.pole.stiffness_per_s2 if run.pole else 0.0
        return bias_rad if abs(bias_rad) > _TILT_BIAS_RAD + max(held_rad, 0.0) else None
    shaken_s = set(run.ticks["time_s"][run.fall_ticks][is_shaken(run.ticks)[run.fall_ticks]])
    zeros_rad = [
        fall.fit.equation.zero_rad
        for fall in run.falls
        if fall.fit and fall.verdict == "not caught" and fall.time_s not in shaken_s
    ]
    bias_rad = float(np.median(zeros_rad)) if zeros_rad else 0.0
    return bias_rad if abs(bias_rad) > _GROSS_BIAS_RAD else None


def _missed_ticks(run: Analysis) -> str:
    """In words, if there are many, or if the pole fell soon after a long gap."""
    time_s, missed = run.ticks["time_s"], run.figure("missed_ticks")
    share = missed / max(missed + np.count_nonzero(run.ticks["steps"]), 1)
    if missed > _LEAST_MISSED and share > _MISSED_SHARE:
        return (
            f"{missed:,.0f} ticks ({share:.1%}) had no frame in time. The longest gap was "
            f"{run.figure('period_max_s') * 1e3:.0f} ms."
        )
    for fall in run.falls:
        first, last = np.searchsorted(time_s, [fall.time_s - _GAP_TO_FALL_S, fall.time_s])
        gap_s = RunStatistics(run.ticks[first : last + 1]).periods.percentile_s(100) or 0.0
        if gap_s > run.recording.contract.period_s + _LONG_GAP_S:
            return (
                f"No frame came for {gap_s * 1e3:.0f} ms, just before the fall at "
                f"{run.since_start_s(fall.time_s):.2f} s."
            )
    return ""


def _fate_of_frames(run: Analysis) -> Literal["lost", "bunched", "unknown"]:
    """From the driver's counts, over the time that they cover."""
    time_s, frames, lost = reported(run, "frames", "frames_lost")
    if len(time_s) < 2:
        return "unknown"
    first, last = np.searchsorted(run.ticks["time_s"], time_s[[0, -1]])
    covered = RunStatistics(run.ticks[first:last])
    if covered.missed_ticks <= max(_LEAST_MISSED, run.figure("missed_ticks") / 4):
        return "unknown"
    came, never_came = (np.diff(counts).clip(0).sum() for counts in (frames, lost))
    missed_share = covered.missed_ticks / (covered.missed_ticks + covered.ticks)
    return "lost" if never_came > (came + never_came) * missed_share / 3 else "bunched"
