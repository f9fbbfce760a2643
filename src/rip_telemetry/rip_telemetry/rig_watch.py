"""Notices when a running rig no longer moves as it was identified.

Integrated twice, the pole's equation says that one signal made from the gyro equals another made
from the arm's angle. A weight on the pole changes their ratio. Play between the servo's encoder
and the pole, as in a loose horn, makes them differ in shape.
"""

import math
from collections import deque

import numpy as np

from rip_common.estimation.clock import Floats
from rip_common.estimation.pole_equation import terms
from rip_common.estimation.regression import smooth
from rip_common.estimation.resampling import Signals, resample
from rip_common.identified import SWING_KEYS, Identified
from rip_common.signals import State
from rip_common.tick import Ticks
from rip_common.timing import TICK_S

_NEEDED = {*SWING_KEYS, "imu_delay_s"}
_BLOCK_TICKS = 200
_BLOCK_S = _BLOCK_TICKS * TICK_S
_MARGIN_S = 0.12  # for the IMU's delay
_HISTORY_TICKS = 2000  # from which the sensor's clock is judged
_BLOCKS = 15  # a verdict needs most of this many, so that a tap raises no alarm
_LEAST_SHARES, _MOST_SHARES = 8, 60
_JOLT_S, _JOLT_MEDIANS, _JOLT_RAD_S2 = 0.06, 8.0, 2.0
_CERTAINTY = 3.0  # standard errors
_ENCODER_NOISE_RAD = 0.00044
_CLOCK_JITTER_S = 0.0005
_SMALLEST_CHANGE = 0.08
_SAME_GYRO = 0.025  # of the coupling's interval is the gyro's scale, which has not changed
# A block's start, the gyro's bias and the attitude's error only ever add a cubic.
_CUBICS = np.linalg.qr(np.vander(np.linspace(0, 1, _BLOCK_TICKS), 4))[0]
_ADVICE = "then run rip identify again."
_CHANGED = "The rig has changed since it was identified: the pole"
_LOOSE = (
    f"{_CHANGED} no longer follows the arm closely, as with a loose horn, hinge or sensor. "
    f"Tighten them, {_ADVICE}"
)


class RigWatch:
    """Compares a run's ticks with the identified model.

    It says nothing of a rig whose frequency, coupling or IMU delay was never settled.
    """

    def __init__(self, identified: Identified) -> None:
        self._identified = identified
        coupling = identified.coupling
        self._is_known = identified.settled_values.keys() >= _NEEDED
        self._tolerance = _SMALLEST_CHANGE + max(coupling.high / coupling.value - 1 - _SAME_GYRO, 0)
        self._ticks: Ticks | None = None
        self._judged = 0  # of these ticks
        self._misfits: deque[bool] = deque(maxlen=_BLOCKS)
        # For each block with enough motion: the model's answer over the pole's, and its weight.
        self._shares: deque[tuple[float, float]] = deque(maxlen=_MOST_SHARES)
        self._loose = False
        self._reweighted: str | None = None

    def add(self, ticks: Ticks) -> str | None:
        """Takes the next ticks. Returns the warning, every time, for as long as it stands."""
        if not self._is_known:
            return None
        if self._ticks is not None and self._ticks.dtype == ticks.dtype:
            ticks = np.concatenate([self._ticks, ticks])
        else:
            self._judged = 0
        start = self._judged
        while start < len(ticks):
            ahead_s = np.abs(ticks["time_s"][start:][: 2 * _BLOCK_TICKS] - ticks["time_s"][start])
            count = int(np.sum(ahead_s <= _BLOCK_S + _MARGIN_S))
            if count == len(ahead_s) < 2 * _BLOCK_TICKS:
                break
            done_s = self._judge(ticks[max(start - _HISTORY_TICKS, 0) : start + count], count)
            start += int(np.sum(ahead_s < done_s)) or 1
        dropped = max(start - _HISTORY_TICKS, 0)
        self._ticks, self._judged = ticks[dropped:].copy(), start - dropped
        return _LOOSE if self._loose else self._reweighted

    def _judge(self, ticks: Ticks, count: int) -> float:
        """Of the last `count` ticks. Returns the seconds after which the next block begins."""
        chosen = ticks["state"] == State.BALANCING
        chosen[:-count] = False
        if chosen[-count:].all() and len(spells := resample(ticks, chosen)) == 1:
            block = spells[0].without_delay(self._identified.imu_delay_s.value)[: _BLOCK_TICKS + 4]
            if len(block) == _BLOCK_TICKS + 4 and spells[0].measured.all():
                return self._compare(block.with_gyro_angle())
        return _BLOCK_S

    def _compare(self, block: Signals) -> float:
        model = self._identified
        coupling, delay = model.coupling.value, model.imu_delay_s
        term = terms(block.pole_rad, block.pole_rate_rad_s, block.arm_rad)
        gravity = model.natural_frequency_rad_s.value**2 * term.stiffness
        friction = model.viscous_friction_per_s.value * term.viscous
        seen = _as_angle(term.acceleration - gravity - friction)
        expected = _as_angle(coupling * term.coupling)
        arm_rate = np.gradient(block.arm_rad, TICK_S)

        floor_rad = coupling * _ENCODER_NOISE_RAD + 0.002 * model.dry_friction_rad_s2.high
        timing_rad = (
            _CLOCK_JITTER_S * coupling * _rms(arm_rate)
            + (delay.high - delay.value + _CLOCK_JITTER_S) * _rms(np.diff(seen)) / TICK_S
        )
        misfit = _rms(expected - seen) > 1.2 * (floor_rad + timing_rad) + 0.3 * _rms(expected)
        self._misfits.append(misfit)
        self._loose = sum(self._misfits) >= (_BLOCKS / 2 if self._loose else 0.8 * _BLOCKS)
        # A tap shows as a jolt, or a light one as motion of the pole that the arm did not cause.
        jolt = np.abs(smooth(term.acceleration - gravity - coupling * term.coupling, _JOLT_S))
        if jolt.max() > _JOLT_MEDIANS * np.median(jolt) + _JOLT_RAD_S2 * coupling:
            # The recovery from it has the most to tell.
            return float(np.argmax(jolt) * TICK_S + _JOLT_S)
        tapped = seen @ expected < 0.55 * (seen @ seen)
        if not (misfit or tapped) and _rms(seen) > 0.6 * floor_rad + 0.3 * timing_rad:
            # The encoder is the noisier sensor, so the gyro's signal is the one to regress on.
            self._shares.append((float(seen @ expected / (seen @ seen)), float(seen @ seen)))
            self._weigh_shares()
        return _BLOCK_S

    def _weigh_shares(self) -> None:
        if len(self._shares) < _LEAST_SHARES:
            return
        shares, weights = np.array(self._shares).T
        # No one block may decide, least of all one with a tap in it.
        middle = np.median(shares)
        reach = 2.5 * np.median(np.abs(shares - middle))
        shares = np.clip(shares, middle - reach, middle + reach)
        weights = np.minimum(weights, 2 * np.sort(weights)[len(weights) // 2])
        weights /= weights.sum()
        share = weights @ shares
        error = np.linalg.norm(weights * (shares - share)) * (1 + 4 / len(shares))
        change = 1 / max(share, 0.1) - 1
        if abs(share - 1) > max(self._tolerance, self._tolerance / 2 + _CERTAINTY * error):
            # Later blocks would only change its figure, and a log would get a line each time.
            self._reweighted = self._reweighted or (
                f"{_CHANGED} answers the arm {100 * abs(change):.0f} % "
                f"{'more' if change > 0 else 'less'} than it did, as when a weight is added or "
                f"moved. Check it, {_ADVICE}"
            )
        elif abs(share - 1) < self._tolerance / 2:
            self._reweighted = None


def _as_angle(acceleration: Floats) -> Floats:
    """Integrated twice, without the ends, where a derivative is one-sided."""
    angle = TICK_S**2 * acceleration[2:-2].cumsum().cumsum()
    return np.asarray(angle - _CUBICS @ (angle @ _CUBICS))


def _rms(signal: Floats) -> float:
    return math.sqrt(signal @ signal / len(signal))
