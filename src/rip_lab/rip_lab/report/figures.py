"""The numbers that sum a recording up."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rip_common.faults import Code
from rip_common.signals import State
from rip_lab.recording import Recording
from rip_lab.reward import EPISODE_STEPS, recipe_reward
from rip_telemetry.recording import StateChange
from rip_telemetry.statistics import RunStatistics, is_period

Figures = dict[str, float | None]  # None: the recording holds nothing to work it out from


class Label(NamedTuple):
    """A figure's name, and how its value is shown."""

    name: str
    unit: str = ""
    scale: float = 1
    digits: int = 3

    def show(self, value: float | None) -> str:
        if value is None:
            return "–"
        value *= self.scale
        number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{self.digits}g}"
        return f"{number}{'' if self.unit == '°' else ' '}{self.unit}".strip()


_AFTER_A_FALL = (State.WAITING, State.SWINGING_UP)  # the second if the policy swings up
_DEGREES = math.degrees(1)
EPISODE_LABELS = {
    "tilt_rms_rad": Label("Tilt, RMS", "°", _DEGREES),
    "tilt_max_rad": Label("Tilt, largest", "°", _DEGREES),
    "arm_speed_rms_rad_s": Label("Arm speed, RMS", "rad/s"),
    "arm_drift_rad_s": Label("Arm speed, mean", "rad/s"),
    "action_rms": Label("Action size, RMS"),
    "action_roughness": Label("Action roughness, RMS change per tick"),
    "sign_flips_per_s": Label("Sign flips of the action", "/s"),
    "reward_per_step": Label("Reward per step, of at most 1", digits=4),
    "reward_per_episode": Label(f"Reward per episode of {EPISODE_STEPS} steps"),
}
RUN_LABELS = {
    "ticks": Label("Ticks"),
    "duration_s": Label("Length", "s"),
    "balancing_s": Label("Balancing", "s"),
    "falls": Label("Falls"),
    "faults": Label("Faults"),
    "rate_hz": Label("Loop rate", "Hz"),
    "missed_ticks": Label("Ticks missed for want of a frame"),
    "unrecorded_ticks": Label("Ticks that ran and were not recorded"),
    "latency_median_s": Label("Latency, median", "ms", 1e3),
    "latency_p99_s": Label("Latency, 99 %", "ms", 1e3),
    "latency_max_s": Label("Latency, largest", "ms", 1e3),
    "period_median_s": Label("Period, median", "ms", 1e3),
    "period_p99_s": Label("Period, 99 %", "ms", 1e3),
    "period_max_s": Label("Period, largest", "ms", 1e3),
}
FIT_LABELS = {
    "sensor_delay_s": Label("Delay of the pole's reading, until the command", "ms", 1e3),
    "tilt_bias_rad": Label("Tilt bias", "°", _DEGREES),
    "gyro_bias_rad_s": Label("Gyro bias", "rad/s"),
    "gyro_scale": Label("Gyro over the angle's rate of change"),
    "coupling": Label("Coupling of pole to arm (negative: a mirrored rig)"),
    "dry_friction_rad_s2": Label("Dry friction in the hinge", "rad/s²", digits=2),
    "servo_lag_s": Label("Servo lag, with its dead time and backlash", "ms", 1e3),
    "servo_gain": Label("Servo's speed over its command"),
}
LABELS = EPISODE_LABELS | RUN_LABELS | FIT_LABELS


def fall_ticks(recording: Recording) -> NDArray[np.intp]:
    """The ticks that found the pole fallen."""
    state, time_s = recording.ticks["state"], recording.ticks["time_s"]
    is_down = np.isin(state[1:], _AFTER_A_FALL)
    ends = np.flatnonzero((state[:-1] == State.BALANCING) & is_down) + 1
    # No tick carries the state of a lost IMU or of a stalled loop.
    stops_s = [each.time_s for each in (*faults(recording), *interruptions(recording))]
    after_stops = [np.searchsorted(time_s, stops_s, side) for side in ("left", "right")]
    return np.setdiff1d(ends, after_stops)


def faults(recording: Recording) -> list[StateChange]:
    """The changes that the controller counted as a fault. The user's own stop is none."""
    counts = [0, *(change.faults for change in recording.states)]
    return [
        change
        for change, before in zip(recording.states, counts, strict=False)
        if change.faults > before
        and change.state == State.FAULT
        and change.code != Code.STOP_REQUESTED
    ]


def interruptions(recording: Recording) -> list[StateChange]:
    """Where the controller stopped the arm and went back to waiting, with no fall or fault."""
    return [
        change
        for before, change in pairwise(recording.states)
        if change.state == State.WAITING
        and before.state not in (State.WAITING, State.FAULT)
        and change.code not in ("", Code.FELL)
    ]


def has_one_kind_of_action(recording: Recording) -> bool:
    """False if a switch of policy changed what an action means, or how often it comes."""
    contracts = [part.contract for part in recording.by_policy()]
    return len({(each.action, each.action_scale, each.rate_hz) for each in contracts}) == 1


def run_figures(recording: Recording) -> Figures:
    ticks = recording.ticks
    run = RunStatistics(ticks)
    return {
        "ticks": run.ticks,
        "duration_s": run.duration_s,
        "balancing_s": run.balancing_s,
        "falls": len(fall_ticks(recording)),
        "faults": len(faults(recording)),
        "rate_hz": run.rate_hz,
        "missed_ticks": run.missed_ticks,
        "unrecorded_ticks": int((np.diff(ticks["index"].astype(np.int64)) - 1).clip(0).sum()),
        **{
            f"{name}_{which}_s": durations.percentile_s(percent)
            for name, durations in {"latency": run.latencies, "period": run.periods}.items()
            for which, percent in {"median": 50, "p99": 99, "max": 100}.items()
        },
        **_episode_figures(recording),
        "tilt_rms_rad": run.tilt_rms_rad,
        "tilt_max_rad": run.tilt_max_rad,
    }


def _episode_figures(recording: Recording) -> Figures:
    """Over the ticks spent balancing."""
    ticks = recording.ticks
    balancing = ticks["state"] == State.BALANCING
    pairs = is_period(ticks) & balancing[1:] & balancing[:-1] & (ticks["steps"][1:] > 0)
    if not pairs.any():
        return dict.fromkeys(EPISODE_LABELS)
    arm = {
        "arm_speed_rms_rad_s": _rms(ticks["arm_rate_rad_s"][balancing]),
        "arm_drift_rad_s": float(ticks["arm_rate_rad_s"][balancing].mean(dtype=float)),
    }
    if not has_one_kind_of_action(recording):
        return {**dict.fromkeys(EPISODE_LABELS), **arm}
    action = ticks["action"]
    flips = np.count_nonzero((action[1:] * action[:-1] < 0) & pairs)
    reward = _mean_reward(recording)
    return {
        **arm,
        "action_rms": _rms(action[balancing]),
        "action_roughness": _rms(np.diff(action)[pairs]),
        "sign_flips_per_s": flips / (int(pairs.sum()) * recording.contract.period_s),
        "reward_per_step": reward,
        "reward_per_episode": reward * EPISODE_STEPS,
    }


def _mean_reward(recording: Recording) -> float:
    """Over the policy's steps, which a slow policy does not take on every tick."""
    is_step = recording.ticks["steps"] > 0
    unrecorded = recording.ticks["index"].astype(np.int64) - np.arange(len(is_step))
    ticks = recording.ticks if is_step.all() else recording.ticks[is_step]
    balancing = ticks["state"] == State.BALANCING
    scored = np.flatnonzero(balancing[:-1] & (np.diff(unrecorded[is_step]) == 0))
    if not len(scored):
        return math.nan
    actions = np.r_[0.0, 0.0, ticks["action"]]  # outside an episode the action is 0, as in training
    rewards = recipe_reward(
        ticks["pole_rad"][scored + 1],
        ticks["pole_rate_rad_s"][scored + 1],
        actions[scored + 2],
        actions[scored + 1],
        actions[scored],
        np.isin(ticks["state"][scored + 1], _AFTER_A_FALL),
        np,
    )
    return float(rewards.mean())


def _rms(values: NDArray[Any]) -> float:
    return math.sqrt(np.mean(np.square(values, dtype=float)))
