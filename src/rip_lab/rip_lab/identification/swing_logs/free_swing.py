"""A pendulum's frequency and friction from a free swing of any size.

The model is `angle'' = -frequency² sin(angle) - viscous angle' - dry sign(angle')`. Each turning
point gives one equation for the frequency, from the time spent on that side, and one for the
friction, from the height lost. Turning points that obey neither (a hand on the pole, a gap in the
log) are left out, so the log needs no trimming.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter
from scipy.optimize import nnls
from scipy.signal import find_peaks
from scipy.special import ellipe, ellipk

from rip_common.estimation.clock import Floats
from rip_common.signals import shortest_angle
from rip_lab.identification.intervals import jackknife_half_widths

MIN_TURNS = 5
_MAX_TURNS = 20_000  # the largest ones; a column of noise has many more
_MAX_AMPLITUDE_RAD = 2.8  # nearer the top, the period depends too much on the exact height
_BLOCKS = 10
_CLOCK_SHARE = 0.001  # a microcontroller's resonator, or 29.97 frames a second logged as 30

_Indices = NDArray[np.intp]


@dataclass(frozen=True)
class FreeSwing:
    """The fit of a free swing.

    In the log's own unit of time. The arrays hold the frequency, viscous and dry friction.
    """

    values: Floats
    half_widths: Floats
    turns: int  # turning points used
    travel_rad: float  # the sum of their amplitudes
    largest_rad: float
    scatter: float  # of the frequency between turning points, relative
    # How much faster the largest swings are than the smallest, beyond the pendulum's law.
    size_effect: float
    true_scale: float  # roughly what the angles must be multiplied by to obey that law
    lost_share: float  # of the amplitude, between the first turning point and the last
    faster_share: float  # by which larger swings that were left out are faster; else 0


def fit_free_swing(time: Floats, angle_rad: Floats) -> FreeSwing | None:
    """`time` increases. None if there is no free swing."""
    turns = _measure_turns(*_without_spikes(time, np.asarray(np.unwrap(angle_rad), float)))
    if len(turns) < MIN_TURNS:
        return None
    turns, faster_share = _with_the_arm_at_rest(turns)
    if len(turns) < MIN_TURNS:
        return None
    values = _solve(turns)
    blocks = np.array_split(np.arange(len(turns)), min(_BLOCKS, len(turns)))
    subsets = [np.delete(turns, block, axis=0) for block in blocks]
    half_widths = jackknife_half_widths(np.array([_solve(each) for each in subsets]))
    # A friction that is clipped at zero stays there whatever is left out, however unsure it is.
    unclipped = [np.linalg.lstsq(*_energy_balance(each), rcond=None)[0] for each in subsets]
    spread = jackknife_half_widths(np.array(unclipped)) * values[0] ** np.array([1, 2])
    half_widths[1:] = np.where(values[1:] > 0, half_widths[1:], spread)

    amplitude, frequency = _amplitude_rad(turns), _frequencies(turns)
    line = np.column_stack([amplitude, amplitude**3])
    at_rest, trend = np.linalg.lstsq(line, frequency * amplitude, rcond=None)[0]
    mean = np.average(frequency, weights=amplitude)
    # A frequency that drifts with the size of the swing is less sure than its scatter says.
    half_widths[0] = math.hypot(half_widths[0], at_rest - mean, _CLOCK_SHARE * mean)
    return FreeSwing(
        values,
        half_widths,
        turns=len(turns),
        travel_rad=float(amplitude.sum()),
        largest_rad=float(amplitude.max()),
        scatter=math.sqrt(np.average((frequency / mean - 1) ** 2, weights=amplitude**2)),
        size_effect=float(abs(trend) * np.ptp(amplitude**2) / mean),
        true_scale=math.sqrt(max(1 - 16 * trend / mean, 0.0)),
        lost_share=float(1 - amplitude[-1] / amplitude[0]),
        faster_share=faster_share,
    )


def _with_the_arm_at_rest(turns: Floats) -> tuple[Floats, float]:
    """An arm that gives way speeds the swing up, until its friction holds it for the last turns."""
    amplitude, frequency = _amplitude_rad(turns), _frequencies(turns)
    main = _swinging_freely(turns)
    if main.any():
        usual = np.median(frequency[main])
        slower = (frequency < usual / 1.1) & (amplitude < amplitude[main].min())
        slower[: np.flatnonzero(main)[0]] = False
        tail = turns[slower][_swinging_freely(turns[slower])]
        if len(tail) >= MIN_TURNS and np.median(_frequencies(tail)) > usual / 2:
            return tail, float(usual / np.median(_frequencies(tail)) - 1)
    return turns[main], 0.0


def _without_spikes(time: Floats, angle: Floats) -> tuple[Floats, Floats]:
    smooth = median_filter(angle, 5, mode="nearest")
    inliers = np.abs(angle - smooth) <= 3 * np.percentile(np.abs(np.diff(smooth)), 99.5)
    return time[inliers], angle[inliers]


def _turning_points(angle: Floats) -> _Indices:
    steps = np.abs(np.diff(angle))
    if not steps.any():
        return np.empty(0, np.intp)
    noise = np.median(np.abs(np.diff(angle, 4))) / 5.6  # as a standard deviation
    prominence = max(10 * noise, 6 * steps[steps > 0].min(), 0.01 * min(np.ptp(angle), math.tau))
    found = [find_peaks(sign * angle, prominence=prominence, wlen=20_001) for sign in (1, -1)]
    indices = np.concatenate([peaks for peaks, _ in found])
    heights = np.concatenate([details["prominences"] for _, details in found])
    indices = np.sort(indices[np.argsort(-heights)[:_MAX_TURNS]])
    # Equal readings on one crest count as several peaks.
    return np.asarray(indices[np.abs(np.diff(angle[indices], prepend=np.inf)) > prominence / 2])


def _measure_turns(time: Floats, angle: Floats) -> Floats:
    """Rows of: the previous, this and the next turning angle, and the time spent on this side."""
    points = _turning_points(angle) if len(angle) > 4 * MIN_TURNS else np.empty(0, np.intp)
    if len(points) < MIN_TURNS + 2:
        return np.empty((0, 4))
    spans = np.diff(time[points])
    half_periods = np.minimum(np.append(spans, np.inf), np.insert(spans, 0, np.inf))
    crests = _crests(time, angle, time[points], half_periods)
    crossings = _crossings(time, angle, points, crests)
    turns = np.column_stack([crests[:-2], crests[1:-1], crests[2:], np.diff(crossings)])
    turns = turns[np.isfinite(turns).all(axis=1)]
    if np.count_nonzero(_amplitude_rad(turns) > 1.2 * math.pi) > 1:
        return np.empty((0, 4))  # a pole that has gone over the top does not swing back over it
    reverses = (turns[:, 1] - turns[:, 0]) * (turns[:, 1] - turns[:, 2]) > 0
    return np.asarray(turns[reverses & (_amplitude_rad(turns) < _MAX_AMPLITUDE_RAD)])


def _crests(time: Floats, angle: Floats, near: Floats, half_periods: Floats) -> Floats:
    """Each turning angle, from a cosine through the samples round it."""
    starts, ends = np.searchsorted(time, [near - half_periods / 3, near + half_periods / 3])
    group, index = _groups(starts, ends)
    phase = (time[index] - near[group]) * math.pi / half_periods[group]
    basis = [np.ones_like(phase), np.cos(phase), np.sin(phase)]
    # From the sample at each crest, so that an angle far from 0 costs no precision.
    top = angle[np.searchsorted(time, near)]
    middle, cosine, sine = _fit_each(group, len(near), basis, angle[index] - top[group])
    reach = np.minimum(near - time[starts], time[ends - 1] - near) * math.pi / half_periods
    crests = top + middle + np.copysign(np.hypot(cosine, sine), cosine)
    return np.where((ends - starts >= 3) & (reach >= 0.3), crests, np.nan)


def _crossings(time: Floats, angle: Floats, points: _Indices, crests: Floats) -> Floats:
    """When the pole is half way between each two turning angles, where it moves fastest."""
    group, index = _groups(points[:-1], points[1:])
    starts, spans, count = time[points[:-1]], np.diff(time[points]), len(points) - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (2 * angle[index] - (crests[:-1] + crests[1:])[group]) / np.diff(crests)[group]
        inside = np.abs(share) < 0.8
        group, index, phase = group[inside], index[inside], np.arcsin(share[inside])
        elapsed = (time[index] - starts[group]) / spans[group]
        intercept, slope = _fit_each(group, count, [np.ones_like(phase), elapsed], phase)
        before, after = (np.bincount(group, side, count) > 0 for side in (phase < 0, phase > 0))
        return np.where(before & after & (slope > 0), starts - spans * intercept / slope, np.nan)


def _groups(starts: _Indices, ends: _Indices) -> tuple[_Indices, _Indices]:
    """For every sample in these ranges: which range it is in, and its index."""
    lengths = ends - starts
    group = np.repeat(np.arange(len(starts)), lengths)
    return group, np.arange(len(group)) + (ends - np.cumsum(lengths))[group]


def _fit_each(group: _Indices, count: int, basis: list[Floats], values: Floats) -> Floats:
    """Least squares in every group at once: one row for each weight, one column for each group."""
    sums = np.array([[np.bincount(group, a * b, count) for a in (*basis, values)] for b in basis])
    gram, moments = np.split(sums.transpose(2, 0, 1), [len(basis)], axis=2)
    return np.asarray(np.linalg.solve(gram + 1e-10 * np.eye(len(basis)), moments)[..., 0].T)


def _amplitude_rad(turns: Floats) -> Floats:
    return np.asarray(np.abs(2 * turns[:, 1] - turns[:, 0] - turns[:, 2]) / 4)


def _frequencies(turns: Floats) -> Floats:
    return np.asarray(2 * ellipk(np.sin(_amplitude_rad(turns) / 2) ** 2) / turns[:, 3])


def _swinging_freely(turns: Floats) -> NDArray[np.bool_]:
    """The largest group of turns that share a frequency and a bottom, and gain no height."""
    amplitude, frequency = _amplitude_rad(turns), _frequencies(turns)
    lost_rad = (turns[:, 0] - turns[:, 2]) * np.sign(turns[:, 0] - turns[:, 1])
    bottom_rad = (turns[:, 0] + 2 * turns[:, 1] + turns[:, 2]) / 4
    free = (turns[:, 3] > 0) & (lost_rad > -0.05 * amplitude) & (lost_rad < 1.5 * amplitude)
    if free.sum() < MIN_TURNS:
        return np.zeros(len(free), bool)

    # A hand that shakes the pole keeps no steady beat, so the densest frequency is the free one.
    order = np.flatnonzero(free)[np.argsort(frequency[free])]
    weight = np.cumsum(np.insert(amplitude[order], 0, 0))
    ends = np.searchsorted(frequency[order], 1.04 * frequency[order])
    best = int(np.argmax(weight[ends] - weight[:-1]))
    core = order[best : ends[best]]
    if amplitude[core].sum() < 0.25 * amplitude[free].sum():
        return np.zeros(len(free), bool)

    bottom = np.angle(np.sum(amplitude[core] * np.exp(1j * bottom_rad[core])))
    off_centre_rad = np.abs(shortest_angle(bottom_rad - bottom))
    free &= off_centre_rad < 0.3 * amplitude
    free &= np.abs(frequency / np.median(frequency[core]) - 1) < 0.06
    for _ in range(2):
        if free.sum() >= 2 * MIN_TURNS:
            work, loss = _energy_balance(turns)
            misfit = (loss - work @ nnls(work[free], loss[free])[0]) / np.sqrt(amplitude)
            misfit = np.abs(misfit - np.median(misfit[free]))
            free &= misfit <= 10 * np.median(misfit[free]) + 1e-3
    return np.asarray(free)


def _energy_balance(turns: Floats) -> tuple[Floats, Floats]:
    """Work of unit viscous and dry friction at unit frequency, and energy lost, per radian."""
    first, second = np.abs(np.diff(turns[:, :3])).T / 2
    path_rad = 2 * (first + second)
    modulus = np.sin(np.minimum([first, second], 3.1) / 2) ** 2
    viscous_work = np.sum(8 * (ellipe(modulus) - (1 - modulus) * ellipk(modulus)), axis=0)
    # The turns before and after lie on one side, so no error in the bottom comes into it.
    side_rad = _amplitude_rad(turns)
    loss = 2 * np.sin(side_rad) * np.sin(first - second)
    return np.column_stack([viscous_work, path_rad]) / path_rad[:, None], loss / path_rad


def _solve(turns: Floats) -> Floats:
    viscous, dry = nnls(*_energy_balance(turns))[0]
    damped = np.average(_frequencies(turns), weights=_amplitude_rad(turns))
    frequency = damped / math.sqrt(1 - min(viscous / 2, 0.5) ** 2)
    return np.array([frequency, viscous * frequency, dry * frequency**2])
