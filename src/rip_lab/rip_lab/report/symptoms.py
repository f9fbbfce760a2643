"""Findings that say how a run went wrong, whatever the cause."""

import math
from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rip_common.servo_model import GOAL_STEP_RAD_S
from rip_common.signals import State
from rip_lab.page import Finding
from rip_lab.report.analysis import Analysis
from rip_lab.report.causes import RETRAIN, flipped_signs
from rip_lab.report.figures import falls, fault_causes
from rip_lab.report.spectrum import held_actions, spectrum

_OSCILLATION_S = 4
_RUN_UP_S = 0.12  # tells a knock from a slow loss of balance
_SATURATED_SHARE, _SATURATED_S = 0.05, 0.4
_OSCILLATION_TILT_RAD, _OSCILLATION_ACTION = math.radians(1), 0.15


def saturated_servo(run: Analysis) -> Finding | None:
    ticks, contract = run.recording.ticks, run.recording.contract
    balancing = ticks["state"] == State.BALANCING
    asked = np.abs(ticks["command_rad_s"][balancing])
    top_rad_s = np.abs(ticks["goal_velocity"]).max() * GOAL_STEP_RAD_S
    # Longer than a lost bus takes to become a fault.
    limited = np.count_nonzero(asked > 1.1 * top_rad_s + GOAL_STEP_RAD_S) * contract.period_s > 0.1
    limited &= run.recording.rig.motor.has_default_driver  # another's goals are in other units
    limit_rad_s = top_rad_s if limited else contract.max_speed_rad_s
    at_top_s = np.count_nonzero(asked > limit_rad_s - GOAL_STEP_RAD_S) * contract.period_s
    share = at_top_s / max(len(asked) * contract.period_s, _SATURATED_S)
    if limited:
        return Finding(
            "The servo is saturated at its Velocity Limit",
            f"The policy asked for up to {asked.max():.1f} rad/s, and no goal went above "
            f"{top_rad_s:.1f} rad/s. It was held there for {at_top_s:.2f} s.",
            "Raise the servo's Velocity Limit; rip doctor shows it.",
        )
    # Any fall ends at full speed, whatever its cause.
    if share < _SATURATED_SHARE or at_top_s < _SATURATED_S * max(run.figure("falls"), 1):
        return None
    return Finding(
        "The servo is saturated",
        f"The command was at its limit of {contract.max_speed_rad_s:g} rad/s for {at_top_s:.1f} s, "
        f"{share:.0%} of the balancing. There the arm cannot speed up to catch the pole.",
        f"Deal first with any bias, delay or lag listed here. Otherwise {RETRAIN}",
    )


def oscillation(run: Analysis) -> Finding | None:
    ticks, rate_hz = run.recording.ticks, run.recording.contract.rate_hz
    second = round(rate_hz)
    worst, start = 1.0, None
    for episode in run.episodes:
        first = episode.start + (episode.stop - episode.start) % second
        seconds = ticks[first : episode.stop].reshape(-1, second)
        if len(seconds) >= _OSCILLATION_S:
            sizes = np.maximum(
                seconds["pole_rad"].std(axis=1) / _OSCILLATION_TILT_RAD,
                seconds["action"].std(axis=1) / _OSCILLATION_ACTION,
            )
            # The calmest second of each stretch speaks for it, so that a push does not count.
            sustained = sliding_window_view(sizes, _OSCILLATION_S).min(axis=1)
            if sustained.max() > worst:
                worst, start = sustained.max(), first + sustained.argmax() * second
    if start is None:
        return None
    stretch = ticks[start : start + _OSCILLATION_S * second]
    found = spectrum([held_actions(stretch)], rate_hz)
    assert found
    return Finding(
        f"The loop oscillates at {found.peak_hz:.3g} Hz",
        f"For at least {_OSCILLATION_S} s from {stretch['time_s'][0] - ticks['time_s'][0]:.0f} s, "
        f"the tilt swings by {np.degrees(stretch['pole_rad'].std()):.1f}° RMS and the action by "
        f"{stretch['action'].std():.0%} of its limit, without dying down.",
        "Unless the pole was being pushed, look for play in the horn, the hinge and the base. "
        f"If there is none, {RETRAIN}",
    )


def fell(run: Analysis) -> Finding | None:
    ticks, fallen = run.recording.ticks, falls(run.recording)
    if not len(fallen):
        return None
    times_s = ticks["time_s"][fallen] - ticks["time_s"][0]
    listed = ", ".join(f"{time_s:.2f}" for time_s in times_s[:5]) + ", ..." * (len(fallen) > 5)
    several = len(fallen) > 1
    before = ticks["pole_rad"][
        np.searchsorted(ticks["time_s"], ticks["time_s"][fallen[0]] - _RUN_UP_S)
    ]
    return Finding(
        "The pole fell" + (f" {len(fallen)} times" if several else ""),
        f"It passed the fall angle at {listed} s, {'the first time ' * several}coming "
        f"from {math.degrees(abs(before)):.0f}° in {_RUN_UP_S} s." + flipped_signs(run),
        "Deal first with any finding above. If there is none and nothing knocked the pole, try "
        "the policy on this rig's model with rip check.",
    )


def faulted(run: Analysis) -> Finding | None:
    causes = Counter(fault_causes(run.recording))
    if not causes:
        return None
    return Finding(
        "A fault stopped the arm",
        " ".join(f"{count}×: {cause}" for cause, count in causes.most_common(5)),
        "Follow the fault's own advice. If it names a device, rip doctor checks that and its link.",
    )


def never_balanced(run: Analysis) -> Finding | None:
    ticks = run.recording.ticks
    if np.isin(ticks["state"], (State.BALANCING, State.PROBING)).any():
        return None
    return Finding(
        "The policy never took over",
        f"The nearest that the pole came to upright was "
        f"{np.degrees(np.abs(ticks['pole_rad']).min()):.0f}°.",
        "Lift the pole and hold it still. If it was upright, the IMU's axes are wrong: rip setup.",
    )


def incomplete(run: Analysis) -> Finding | None:
    evidence = list(run.recording.damage)
    if unrecorded := run.figure("unrecorded_ticks"):
        evidence.append(f"{unrecorded:,.0f} ticks ran and are not in it.")
    if not evidence:
        return None
    return Finding(
        "The recording is incomplete",
        " ".join([*evidence, "This report covers the rest."]),
        "If this is a copy, copy it again. If the disk was full or slow, record to another.",
    )
