"""Swinging the pole up by the learned law, until a policy can catch it.

The policy takes over a pole that is coasting to the top, on an arm that is almost still.
"""

import copy
import json
import math
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rip_common.arm_range import UNLIMITED, Braking, Range
from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample, shortest_angle
from rip_common.swing_scales import ARM_RATE_FILTER_S, Regime, Scales, regime_of
from rip_control.motions import pmtg

SHIPPED_WEIGHTS = Path(__file__).with_name("swing_up.json")

_STUCK_RAD, _STUCK_PERIODS = 0.03, 0.5
# From rest, a faster arm would go so far before a late IMU felt it that this passed for detached.
_FIRST_S, _FIRST_RAD_S = 0.1, 8.1


@cache
def shipped_vector(regime: Regime) -> NDArray[np.float64]:
    return np.array(json.loads(SHIPPED_WEIGHTS.read_bytes())["weights"][regime])


class SwingUp:
    """A `Manoeuvre`, good for one attempt."""

    def __init__(self, rig: Rig, handedness: Handedness) -> None:
        self._weights = pmtg.LawWeights.of(shipped_vector(regime_of(rig)))
        self._scales, self._braking = Scales.of(rig), Braking.of(rig)
        self._has_encoder = rig.imu.resolution_rad is not None
        self._pole_sign = 1 if handedness == "reference" else -1
        self._stuck_s = _STUCK_PERIODS * math.tau / self._scales.frequency_rad_s
        self._restart(UNLIMITED)

    def within(self, travel_rad: Range) -> "SwingUp":
        """A fresh attempt that keeps the arm between these angles."""
        attempt = copy.copy(self)
        attempt._restart(travel_rad)
        return attempt

    def _restart(self, travel_rad: Range) -> None:
        self._range_rad = self._travel_rad = self._braking.rests_within_rad(travel_rad)
        self._generator = pmtg.Generator()
        self._arm_rad: float | None = None
        self._elapsed_s = self._arm_rate_rad_s = self._moved_s = self._moved_to_rad = 0.0
        self._pole_rad = self._slope_rad_s = 0.0

    def _counted_rate_rad_s(self) -> float:
        """An encoder's own rate lags a swing. This is its angle's slope, less the filter's lag."""
        scales, pole_rad = self._scales, self._pole_rad
        fallen_rad_s = ARM_RATE_FILTER_S * scales.frequency_rad_s**2 * math.sin(pole_rad)
        to_go_rad_s = float(self._generator.action * scales.top_goal_rad_s) - self._arm_rate_rad_s
        pushed_rad_s = scales.coupling * math.cos(pole_rad) * to_go_rad_s * scales.rate_lead
        return float(self._slope_rad_s + fallen_rad_s - self._pole_sign * pushed_rad_s)

    def __call__(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float | None:
        arm_rad, step_s = arm.angle_rad, elapsed_s - self._elapsed_s
        if self._arm_rad is None:
            self._arm_rad, self._slope_rad_s = arm_rad, pole.rate_rad_s
            self._range_rad = self._scales.pumping_range_rad(self._range_rad, arm_rad)
        elif step_s > 0:
            weight = -math.expm1(-step_s / ARM_RATE_FILTER_S)
            moved_rad, swung_rad = arm_rad - self._arm_rad, pole.angle_rad - self._pole_rad
            self._arm_rate_rad_s += weight * (moved_rad / step_s - self._arm_rate_rad_s)
            self._slope_rad_s += weight * (shortest_angle(swung_rad) / step_s - self._slope_rad_s)
        self._elapsed_s, self._arm_rad, self._pole_rad = elapsed_s, arm_rad, pole.angle_rad
        rate_rad_s = self._counted_rate_rad_s() if self._has_encoder else pole.rate_rad_s

        reading = pmtg.Reading(
            self._pole_sign * math.sin(pole.angle_rad),
            math.cos(pole.angle_rad),
            self._pole_sign * rate_rad_s,
            self._arm_rate_rad_s,
            *pmtg.rooms_rad(arm_rad, self._range_rad),
            *pmtg.rooms_rad(arm_rad, self._travel_rad),
        )
        scales = self._scales
        if elapsed_s < _FIRST_S:
            scales = scales._replace(most_goal_rad_s=min(scales.most_goal_rad_s, _FIRST_RAD_S))
        self._generator, goal_rad_s, to_catch = pmtg.step(
            self._weights, scales, reading, self._generator, step_s
        )
        if to_catch < 0:
            return None
        if abs(shortest_angle(pole.angle_rad - self._moved_to_rad)) > _STUCK_RAD:
            self._moved_s, self._moved_to_rad = elapsed_s, pole.angle_rad
        return 0.0 if elapsed_s - self._moved_s > self._stuck_s else float(goal_rad_s)
