"""From any state of the pole to one known state: hanging still, or upright, at the arm's centre."""

import math
from enum import Enum

from rip_common.arm_range import UNLIMITED, Range
from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample, shortest_angle
from rip_control.motions.holding import CapturePoint, Hold, clip
from rip_control.motions.swing_up import SwingUp
from rip_control.safety import swing_up_limit_s

ATTEMPTS = 4
_SETTLE_LIMIT_S = 15.0
# In units of the pole's natural frequency. A hanging pole's three modes then decay alike.
_DAMPING_GAIN, _RETURN_GAIN = 0.95, 0.2
_WIDE_SWING_GAIN = 0.4
_LEAD_SHARE, _MOST_LEAD = 0.7, 0.4
_CALMING_SHARE, _RETURN_SHARE = 0.8, 0.35  # of the top speed
_LOST_RAD, _STRAYED_RAD = math.radians(40), math.tau
_NEAR_RAD = 2.6
_MOST_SLACK = 6.0
_STILL_FOR_S = 0.06
# Friction or play may keep a rig astir, so the tolerances grow: the arm's from the phase's start,
# and the held pole's from the arm's arrival.
_PATIENCE_S, _HOLDING_PATIENCE_S = 2.5, 0.35


class Phase(Enum):
    """With how far the pole and the arm may be from where they should."""

    CALMING = (math.radians(2.5), math.radians(6))
    SWINGING_UP = (0.0, 0.0)
    HOLDING = (math.radians(1), math.radians(10))


class ResetMotion:
    """A `Manoeuvre`. It ends once the pole hangs still, or with a `problem`; it holds for ever."""

    def __init__(self, rig: Rig, handedness: Handedness) -> None:
        self.observer = CapturePoint(rig, handedness)
        self._hold = Hold(self.observer)
        self._arrived_s = math.inf
        self._swing_up, self._swing_up_limit_s = SwingUp(rig, handedness), swing_up_limit_s(rig)
        self._nearest_rad = math.inf  # to the centre, that the arm has been while holding
        self.begin(0.0, UNLIMITED, upright=False)

    def begin(
        self,
        centre_rad: float,
        travel_rad: Range,
        *,
        upright: bool,
        balancing_rad_s: float | None = None,
    ) -> None:
        """`balancing_rad_s` is the arm's speed, if the pole is being balanced now."""
        self._centre_rad = self._hold.centre_rad = centre_rad
        self._travel_rad, self._ends_upright = travel_rad, upright
        self._attempts, self._speed_rad_s = 0, balancing_rad_s or 0.0
        self.is_ready = False
        self.problem = ""
        self.swing_up_s: float | None = None  # from hanging still to the catch, if there was one
        self._enter(Phase.HOLDING if upright and balancing_rad_s is not None else Phase.CALMING, 0)

    def __call__(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float | None:
        if self._phase is Phase.CALMING:
            speed_rad_s = self._calm(elapsed_s, pole, arm)
        elif self._phase is Phase.SWINGING_UP:
            speed_rad_s = self._swing(elapsed_s, pole, arm)
        else:
            speed_rad_s = self._balance(elapsed_s, pole, arm)
        self._speed_rad_s = speed_rad_s or 0.0
        return speed_rad_s

    def _calm(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float | None:
        """The pole loses energy at a rate of the arm's speed times -sin × cos of its angle."""
        model = self.observer
        frequency, top_rad_s = model.frequency_rad_s, model.top_speed_rad_s
        off_centre_rad = arm.angle_rad - self._centre_rad
        swing_rad = math.hypot(
            shortest_angle(pole.angle_rad - math.pi), pole.rate_rad_s / frequency
        )
        if self._is_settled(elapsed_s, swing_rad, off_centre_rad):
            if not self._ends_upright:
                self.is_ready = True
                return None
            self._enter(Phase.SWINGING_UP, elapsed_s)
        elif elapsed_s - self._began_s > _SETTLE_LIMIT_S:
            self.problem = "The pole would not hang still. See that it swings freely."
            return None
        lead_s = min(_LEAD_SHARE * (model.lag_s + model.delay_s), _MOST_LEAD / frequency)
        ahead_rad = pole.angle_rad + lead_s * pole.rate_rad_s
        damping_rad_s = _DAMPING_GAIN * frequency * math.sin(2 * ahead_rad) / 2 / model.coupling
        damping_rad_s *= 1 + _WIDE_SWING_GAIN * swing_rad**2
        return_rad_s = clip(_RETURN_GAIN * frequency * off_centre_rad, _RETURN_SHARE * top_rad_s)
        return clip(-clip(damping_rad_s, _CALMING_SHARE * top_rad_s) - return_rad_s, top_rad_s)

    def _swing(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float | None:
        swung_s = elapsed_s - self._began_s
        if swung_s > self._swing_up_limit_s:
            return self._try_again(elapsed_s)
        if (speed_rad_s := self._attempt(swung_s, pole, arm)) is not None:
            return speed_rad_s
        self.swing_up_s = swung_s
        self._enter(Phase.HOLDING, elapsed_s)
        return self._balance(elapsed_s, pole, arm)

    def _balance(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float | None:
        off_centre_rad = abs(arm.angle_rad - self._centre_rad)
        self._nearest_rad = min(self._nearest_rad, off_centre_rad)
        is_late = not self.is_ready and elapsed_s - self._began_s > _SETTLE_LIMIT_S
        has_strayed = off_centre_rad > self._nearest_rad + _STRAYED_RAD
        if abs(pole.angle_rad) > _LOST_RAD or has_strayed or is_late:
            self._hold.is_gentle = True
            if not self.is_ready:
                return self._try_again(elapsed_s)
            self.is_ready, self.problem = False, "The pole fell while it was being held."
            return None
        speed_rad_s = self._hold(elapsed_s, pole, arm)
        self.is_ready |= self._is_settled(elapsed_s, self.observer.tilt_rad, off_centre_rad)
        return speed_rad_s

    def _try_again(self, elapsed_s: float) -> float | None:
        self.swing_up_s = None
        if self._attempts >= ATTEMPTS:
            self.problem = (
                f"The pole could not be swung up and held in {ATTEMPTS} attempts. "
                "Measure the rig with rip identify."
            )
            return None
        self._enter(Phase.CALMING, elapsed_s)
        return 0.0

    def _is_settled(self, elapsed_s: float, pole_rad: float, arm_rad: float) -> bool:
        slack = max((elapsed_s - self._began_s) / _PATIENCE_S, 1.0) ** 2
        most_pole_rad, most_arm_rad = self._phase.value
        if is_centred := abs(arm_rad) < slack * most_arm_rad:
            self._arrived_s = min(self._arrived_s, elapsed_s)
        if self._phase is Phase.HOLDING:
            slack = min(max((elapsed_s - self._arrived_s) / _HOLDING_PATIENCE_S, 1.0), _MOST_SLACK)
        if abs(pole_rad) > slack * most_pole_rad or not is_centred:
            self._restless_s = elapsed_s
        return elapsed_s - self._restless_s > _STILL_FOR_S

    def _enter(self, phase: Phase, elapsed_s: float) -> None:
        self._phase, self._began_s, self._restless_s = phase, elapsed_s, elapsed_s
        self._arrived_s = math.inf
        if phase is Phase.SWINGING_UP:
            self._attempts += 1
            # The first keeps near the centre, since the way back takes longer than the swing-up.
            reach_rad = _NEAR_RAD if self._attempts == 1 else math.inf
            low_rad, high_rad = self._travel_rad
            self._attempt = self._swing_up.within(
                (
                    max(low_rad, self._centre_rad - reach_rad),
                    min(high_rad, self._centre_rad + reach_rad),
                )
            )
        elif phase is Phase.HOLDING:
            self._nearest_rad = math.inf
            self._hold.restart(self._speed_rad_s)
