"""The driven parts of a recording on an even clock, smoothed so that they can be differentiated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rip_common.signals import State
from rip_common.tick import Ticks
from rip_common.timing import TICK_S

Floats = NDArray[np.float64]

_PIECE_S = 4.0
_MAX_PIECES = 30  # spread over the recording; more would sharpen nothing
_SHORTEST_S = 0.15
_SETTLING_S = 5.0
_LONGEST_GAP_S = 0.11  # bridges one period of the slowest policy


@dataclass(frozen=True)
class Piece:
    """Each signal is placed at the time when it arrived or left, not at its tick's."""

    pole_rad: Floats
    pole_rate_rad_s: Floats
    arm_rad: Floats
    command_rad_s: Floats


def stretches(ticks: Ticks, chosen: NDArray[np.bool_]) -> list[slice]:
    """The unbroken runs of chosen ticks."""
    joined = chosen[1:] & chosen[:-1] & (np.diff(ticks["index"]) == 1)
    joined &= np.diff(ticks["time_s"]) < _LONGEST_GAP_S
    starts = np.flatnonzero(chosen & ~np.r_[False, joined])
    ends = np.flatnonzero(chosen & ~np.r_[joined, False]) + 1
    return [slice(start, end) for start, end in zip(starts, ends, strict=True)]


def episodes(ticks: Ticks) -> list[slice]:
    return stretches(ticks, ticks["state"] == State.BALANCING)


def is_driven(ticks: Ticks) -> NDArray[np.bool_]:
    return np.isin(ticks["state"], (State.PROBING, State.SWINGING_UP, State.BALANCING))


def is_shaken(ticks: Ticks) -> NDArray[np.bool_]:
    """During a swing-up and for some seconds after it, the IMU's attitude may be degrees off."""
    time_s = ticks["time_s"]
    swung_s = np.where(ticks["state"] == State.SWINGING_UP, time_s, -np.inf)
    return np.asarray(time_s - np.maximum.accumulate(swung_s) < _SETTLING_S)


def driven_pieces(
    ticks: Ticks, driven: NDArray[np.bool_], without_last_s: float = 0.0
) -> list[Piece]:
    """`without_last_s` is taken off the end of each run of `driven` ticks."""
    parts: list[Ticks] = []
    for stretch in stretches(ticks, driven):
        time_s = ticks["time_s"][stretch]
        length_s = time_s[-1] - time_s[0] - without_last_s
        if length_s >= _SHORTEST_S:
            kept = ticks[stretch][: np.searchsorted(time_s, time_s[-1] - without_last_s, "right")]
            parts += np.array_split(kept, int(length_s / _PIECE_S) + 1)
    picks = np.linspace(0, len(parts) - 1, min(len(parts), _MAX_PIECES)).round().astype(int)
    return [_resample(parts[pick]) for pick in picks]


def smooth(values: Floats, width_s: float, derivative: int = 0) -> Floats:
    """Shorter than `values` by the width. Smoothing both sides leaves a linear equation true."""
    phase = np.linspace(0, np.pi, round(width_s / TICK_S) + 1)
    kernel = np.sin(phase) ** 4
    kernel /= kernel.sum()
    for _ in range(derivative):
        kernel = np.gradient(kernel, TICK_S)
    if derivative:
        kernel -= kernel.mean()
    return np.convolve(values, kernel, "valid") if len(values) >= len(kernel) else values[:0]


def _resample(ticks: Ticks) -> Piece:
    time_s = ticks["time_s"]
    even_s = np.arange(time_s[0], time_s[-1], TICK_S)

    def at(times_s: Floats, values: Floats) -> Floats:
        return np.asarray(np.interp(even_s, np.maximum.accumulate(times_s), values))

    frames_s = time_s - ticks["imu_age_s"]
    return Piece(
        pole_rad=at(frames_s, np.unwrap(ticks["pole_rad"])),
        pole_rate_rad_s=at(frames_s, ticks["pole_rate_rad_s"]),
        arm_rad=at(time_s - ticks["arm_age_s"], ticks["arm_rad"] - ticks["arm_rad"][0]),
        command_rad_s=at(time_s + ticks["latency_s"], ticks["command_rad_s"]),
    )
