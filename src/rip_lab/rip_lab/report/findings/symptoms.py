"""Findings that say how a run went wrong, whatever the cause."""

import math
from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rip_common.estimation.resampling import resample
from rip_common.faults import Code
from rip_common.servo_model import GOAL_STEP_RAD_S
from rip_common.signals import State
from rip_lab.page import Finding
from rip_lab.report.analysis import Analysis
from rip_lab.report.figures import faults, interruptions
from rip_lab.report.findings.evidence import RETRAIN, times_in_words
from rip_lab.report.motion import is_jolted
from rip_lab.report.spectrum import action_spectrum
from rip_telemetry.recording import StateChange

_OSCILLATION_S = 4
_LEAN_RAD = math.radians(5)
_SATURATED_SHARE, _SATURATED_S = 0.05, 0.4
_OSCILLATION_TILT_RAD, _OSCILLATION_ACTION = math.radians(1), 0.15
_MAX_STRETCHES = 50
_WARNING_LEVEL = 1
_MAX_QUOTED = 5


def saturated_servo(run: Analysis) -> Finding | None:
    if run.velocity_limit_rad_s:  # which is a cause, and has its own words
        return None
    contract = run.recording.contract
    if contract.action == "torque":  # its ticks hold the arm's own speed in place of a command
        return None
    limit_rad_s = min(contract.max_speed_rad_s, run.recording.rig.safety.speed_cap_rad_s)
    balancing = run.ticks["state"] == State.BALANCING
    asked, steps = np.abs(run.ticks["command_rad_s"][balancing]), run.ticks["steps"][balancing]
    at_top = steps[asked > limit_rad_s - GOAL_STEP_RAD_S].sum()
    at_top_s, share = at_top * contract.period_s, at_top / max(steps.sum(), 1)
    # Any fall ends at full speed, whatever its cause.
    if share < _SATURATED_SHARE or at_top_s < _SATURATED_S * max(len(run.fall_ticks), 1):
        return None
    return Finding(
        "The servo is saturated",
        f"The command was at its limit of {limit_rad_s:g} rad/s for {at_top_s:.1f} s, "
        f"{share:.0%} of the balancing. There the arm cannot speed up to catch the pole.",
        f"Deal first with any finding above. Otherwise {RETRAIN}",
    )


def oscillation(run: Analysis) -> Finding | None:
    rate_hz = run.recording.contract.rate_hz
    # An acceleration or a torque may chatter while the arm moves calmly.
    is_speed = run.recording.contract.action == "velocity"
    second = max(round(run.figures["rate_hz"] or rate_hz), 1)  # in ticks
    candidates = []
    for episode in run.episodes:
        first = episode.start + (episode.stop - episode.start) % second
        seconds = run.ticks[first : episode.stop].reshape(-1, second)
        if len(seconds) >= _OSCILLATION_S:
            sizes = np.maximum(
                seconds["pole_rad"].std(axis=1) / _OSCILLATION_TILT_RAD,
                is_speed * seconds["action"].std(axis=1) / _OSCILLATION_ACTION,
            )
            # The calmest second of each stretch speaks for it.
            sustained = sliding_window_view(sizes, _OSCILLATION_S).min(axis=1)
            candidates += [(x, first + at * second) for at, x in enumerate(sustained) if x > 1]
    for _, start in sorted(candidates, reverse=True)[:_MAX_STRETCHES]:
        stretch = run.ticks[start : start + _OSCILLATION_S * second]
        spectrum = action_spectrum([stretch], rate_hz)
        if spectrum and not any(is_jolted(spell).any() for spell in resample(stretch)):
            return Finding(
                f"The loop oscillates at {spectrum.peak_hz:.3g} Hz",
                f"For at least {_OSCILLATION_S} s from "
                f"{run.since_start_s(stretch['time_s'][0]):.0f} s, the tilt swings by "
                f"{np.degrees(stretch['pole_rad'].std()):.1f}° RMS and the action by "
                f"{stretch['action'].std():.0%} of its limit, without dying down.",
                f"Deal first with any finding above. Otherwise {RETRAIN}",
            )
    return None


def fell(run: Analysis, *, has_cause: bool) -> Finding:
    time_s, count, last = run.ticks["time_s"], len(run.fall_ticks), run.fall_ticks[-1]
    episode = next(each for each in run.episodes if each.stop == last)
    upright = np.flatnonzero(np.abs(run.ticks["pole_rad"][episode]) < _LEAN_RAD)
    start = episode.start + upright.max(initial=0)
    return Finding(
        "The pole fell"
        + (f" {count} times" if count > 1 else "")
        + ("" if has_cause else ", and the recording cannot tell why"),
        f"It passed the fall angle at {times_in_words(run, time_s[run.fall_ticks].tolist())}, "
        f"{'the last time ' * (count > 1)}coming from "
        f"{math.degrees(abs(run.ticks['pole_rad'][start])):.0f}° in "
        f"{time_s[last] - time_s[start]:.2f} s.",
        "Deal with the findings above."
        if has_cause
        else "Let go of the pole as soon as the arm starts, and record a few more tries. "
        "rip check tries the policy on this rig's model.",
    )


def faulted(run: Analysis) -> Finding | None:
    if not (changes := faults(run.recording)):
        return None
    if all(each.code == Code.POLICY_ERROR for each in changes):
        next_step = "Correct the line that is named. The page shows the text that ran."
        return Finding(
            "The controller failed, and the arm was stopped", _quoted(changes), next_step
        )
    return Finding(
        "A fault stopped the arm",
        _quoted(changes),
        "Follow the fault's own advice. If it names a device, rip doctor checks that and its link.",
    )


def interrupted(run: Analysis) -> Finding | None:
    if not (changes := interruptions(run.recording)):
        return None
    return Finding(
        "The controller gave up",
        _quoted(changes),
        "If a swing-up ran out of time, run rip setup. If the loop stalled, close other programs. "
        "If an action was late, do slow work between episodes.",
    )


def warned(run: Analysis) -> Finding | None:
    """Only asked when nothing else was found."""
    diagnostics = run.recording.diagnostics
    latest = {each.name: each.message for each in diagnostics if each.level == _WARNING_LEVEL}
    if not latest:
        return None
    return Finding(
        "A part of the stack gave a warning",
        " ".join(f"{name}: {message}" for name, message in list(latest.items())[:_MAX_QUOTED]),
        "Follow the warning's own advice.",
    )


def never_balanced(run: Analysis) -> Finding | None:
    ticks = run.recording.ticks
    states = np.append(ticks["state"], [change.state for change in run.recording.states])
    if np.isin(states, (State.BALANCING, State.PROBING, State.COMMANDED)).any():
        return None
    return Finding(
        "The policy never took over",
        f"The nearest that the pole came to upright was "
        f"{np.degrees(np.abs(ticks['pole_rad']).min()):.0f}°.",
        "Lift the pole from hanging, and hold it still. If it was nearer upright than that, the "
        "sensor's axes, counts or zero are wrong: run rip setup.",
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


def _quoted(changes: list[StateChange]) -> str:
    """The last words for each of the commonest codes."""
    counts = Counter(each.code for each in changes).most_common(_MAX_QUOTED)
    others = len(changes) - sum(count for _, count in counts)
    causes = {each.code: each.cause for each in changes}
    quotes = " ".join(f"{count}×: {causes[code]}" for code, count in counts)
    return f"{quotes} And {others} of other kinds." if others else quotes
