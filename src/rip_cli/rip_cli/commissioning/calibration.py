"""Measures how the sensor sits on the pole, and refuses whatever is no free pendulum."""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from rip_cli.commissioning.angle_fit import fit_angle_swing
from rip_cli.commissioning.permit import Permit
from rip_cli.commissioning.swing_fit import SwingFit, fit_swing, on_even_clock, yaw_gain
from rip_cli.commissioning.trace import ReadingLog, SensorReading, Trace, as_vector
from rip_common.errors import RipError
from rip_common.estimation.resampling import runs_of
from rip_common.identified import LIMITS
from rip_common.rig import ImuConfig
from rip_common.signals import ArmSample, PoleSample
from rip_common.timing import TICK_S
from rip_control.actors import Manoeuvre
from rip_control.loop import ControlLoop
from rip_control.motions import calming
from rip_control.stepping import MotionStoppedError, run_for, run_manoeuvre
from rip_drivers.ebimu.attitude import SensorMounting

log = logging.getLogger(__name__)

_REST_S = 1.5
_SHORTEST_STRETCH_S = 0.06  # between gaps, on average
_STILL_RAD, _SWINGS_RAD, _WILD_RAD = map(math.radians, (3, 3, 50))
_SHIFTED_RAD, _STEEPEST_BASE_RAD = map(math.radians, (6, 10))
_SWEEP_SPEEDS_RAD_S = (0.8, calming.TOP_SPEED_RAD_S)  # the second for a stiff hinge or soft servo
_LEAST_TRAVEL_RAD = 0.02
_MOST_GYRO_BIAS_RAD_S = 0.4
_ATTEMPTS = 3
_RECOVERY_S = 0.4  # too short for a person to cut the power and bring it back
_AGAIN = "and run this again."

# The pole's angle and rate, as far as they are known so far.
_PoleEstimate = Callable[[SensorReading], tuple[float, float]]


class Calibration:
    def __init__(
        self,
        loop: ControlLoop,
        ticks: ReadingLog,
        permit: Permit,
        priority: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._priority = priority
        self._loop = loop
        self._ticks = ticks
        self._permit = permit
        self._readings = ticks.readings

    def measure(self) -> SwingFit:
        log.info("[3/5] Checking that the pole hangs still.")
        self._retry(self._watch)
        rest = Trace.of(self._readings)
        _require_still(rest)

        log.info("[4/5] Rocking the arm to find the hinge and the signs.")
        self._sweep(rest)
        rough = self._fit(rest, with_base_tilt=False)

        log.info("[5/5] Swinging the pole to measure it closely, then calming it.")
        self._swing(rest, rough)
        fit = self._fit(rest, with_base_tilt=True)
        agreement = min(fit.hinge_axis @ rough.hinge_axis, fit.up_axis @ rough.up_axis)
        if agreement < math.cos(_SHIFTED_RAD + fit.base_tilt_rad):
            raise RipError(f"The sensor shifted while it was measured. Fix it firmly, {_AGAIN}")
        return fit

    def _sweep(self, rest: Trace) -> None:
        resting_up = as_vector(rest.mean_up)

        def unsigned(reading: SensorReading) -> tuple[float, float]:
            return math.pi - math.dist(reading.up, resting_up), 0.0

        for speed_rad_s in _SWEEP_SPEEDS_RAD_S:
            first = len(self._readings)
            self._retry(partial(self._drive, partial(calming.Sweep, speed_rad_s), unsigned, rest))
            trace = Trace.of(self._readings[first:])
            has_moved = np.ptp(trace.arm_rad) > _LEAST_TRAVEL_RAD
            if has_moved and trace.largest_swing_rad(rest.mean_up) > _SWINGS_RAD:
                return
        if not has_moved:
            raise RipError(f"The arm did not move: it is blocked. Free it, {_AGAIN}")
        if not self._ticks.has_axes:
            raise RipError(
                "The arm moved but the pole did not swing: it is held or blocked, or the sensor "
                f"does not turn with it. Put that right, {_AGAIN}"
            )
        if abs(yaw_gain(trace)) < 0.2:
            raise RipError(
                "The servo turned but the IMU did not move: the IMU is not on the pole, or the "
                f"pole is held and the arm slips on the horn. Put that right, {_AGAIN}"
            )
        raise RipError(
            "The arm moved but the pole did not swing: it is held or blocked, or the IMU is "
            f"not on the pole but on the arm. Let the pole hang freely with the IMU on it, {_AGAIN}"
        )

    def _swing(self, rest: Trace, rough: SwingFit) -> None:
        axes = ImuConfig(hinge_axis=as_vector(rough.hinge_axis), up_axis=as_vector(rough.up_axis))
        mounting = SensorMounting(axes)

        def mounted(reading: SensorReading) -> tuple[float, float]:
            angle_rad, rate_rad_s, _ = mounting.pole(reading.up, reading.gyro_rad_s)
            return angle_rad, rate_rad_s - rough.gyro_bias_rad_s

        known = rough.natural_frequency_rad_s, rough.coupling, float(rest.arm_rad[0])
        make = partial(calming.SwingAndCalm, *known, self._loop.servo.travel_rad)
        self._retry(partial(self._drive, make, mounted, rest))

    def _fit(self, rest: Trace, *, with_base_tilt: bool) -> SwingFit:
        trace = Trace.of(self._readings)
        _require_few_gaps(trace)
        if self._ticks.has_axes:
            fit = fit_swing(trace, len(rest.arm_rad), with_base_tilt=with_base_tilt)
            _require_one_hinge(fit)
        else:
            fit = fit_angle_swing(trace)
            _require_one_scale(fit)
        _require_pendulum(fit)
        return fit

    def _retry(self, step: Callable[[], None]) -> None:
        """A fault that clears at once stops the arm, but need not end the set-up."""
        controller, permit = self._loop.controller, self._permit
        for attempts_left in reversed(range(_ATTEMPTS)):
            permit.require()
            faults = controller.faults
            try:
                with self._priority():
                    step()
                return
            except RipError as error:
                if controller.faults == faults or controller.latched or not attempts_left:
                    raise
                run_for(self._loop, _RECOVERY_S, lambda: not controller.fault)
                permit.require()
                if controller.fault:
                    raise
                cause = controller.last_stop.cause if controller.last_stop else error
                log.warning("%s That has cleared, so this step starts again.", cause)

    def _watch(self) -> None:
        """With torque off."""
        loop = self._loop
        run_for(loop, 0.05)  # past whatever queued up
        self._readings.clear()
        run_for(loop, _REST_S, lambda: loop.controller.fault or self._permit.is_withdrawn())
        self._permit.require()
        if fault := loop.controller.fault:
            raise MotionStoppedError(fault)

    def _drive(self, make: Callable[[], Manoeuvre], estimate: _PoleEstimate, rest: Trace) -> None:
        manoeuvre, resting_up = make(), as_vector(rest.mean_up)
        swung_wildly = False

        def guarded(elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float | None:
            nonlocal swung_wildly
            reading = self._ticks.newest(pole, arm)
            swung_wildly = math.dist(reading.up, resting_up) > _WILD_RAD
            pole = PoleSample(*estimate(reading), pole.device_time_s, pole.received_s)
            return None if swung_wildly else manoeuvre(elapsed_s, pole, arm)

        run_manoeuvre(self._loop, guarded, calming.LONGEST_S, self._permit.is_withdrawn)
        if swung_wildly:
            raise RipError(
                "The pole fell or swung far: it was held up, or it was knocked. "
                f"Let it hang still, keep clear of it, {_AGAIN}"
            )


def _require_still(rest: Trace) -> None:
    swing_rad = rest.largest_swing_rad(rest.mean_up)
    if swing_rad > _STILL_RAD:
        raise RipError(
            f"The pole is swinging by {math.degrees(swing_rad):.0f}°. "
            f"Steady it so that it hangs still, let go, {_AGAIN}"
        )
    if np.ptp(rest.arm_rad) > _STILL_RAD:
        raise RipError(f"The arm is turning. Steady it, let go, {_AGAIN}")
    if np.linalg.norm(rest.gyro_rad_s.mean(axis=0)) > _MOST_GYRO_BIAS_RAD_S:
        raise RipError(
            "The gyro reads a fast turn although the pole is still. "
            f"Calibrate it with <cg> (see docs/troubleshooting.md), {_AGAIN}"
        )


def _require_few_gaps(trace: Trace) -> None:
    _, measured = on_even_clock(trace)
    driven = measured[round(_REST_S / TICK_S) :]
    if driven.sum() * TICK_S <= _SHORTEST_STRETCH_S * len(runs_of(driven)):
        raise RipError(
            "The readings have too many gaps to measure the rig: the computer is busy, or the "
            f"sensor's link is poor. Close other programs, see what rip doctor says, {_AGAIN}"
        )


def _require_one_scale(fit: SwingFit) -> None:
    if not 0.5 < fit.attitude_gain < 1.5:
        raise RipError(
            "The sensor's rate does not agree with its angle. See that the pole swings freely and "
            f"that the driver gives radians and radians a second, {_AGAIN}"
        )


def _require_one_hinge(fit: SwingFit) -> None:
    if not 0.5 < fit.attitude_gain < 1.5 or fit.off_axis_share > 0.3:
        raise RipError(
            "The IMU did not turn about one hinge: it is loose, the pole is held, or the sensor "
            f"has an attitude offset (see docs/troubleshooting.md). Put that right, {_AGAIN}"
        )


def _require_pendulum(fit: SwingFit) -> None:
    is_plausible = (
        2 < fit.natural_frequency_rad_s < 25 and 0.05 < fit.coupling < LIMITS["coupling"][1]
    )
    if fit.unexplained > 0.45 or not is_plausible:
        raise RipError(
            "The pole did not swing freely: it is held or blocked, or the sensor is loose on it. "
            f"Let it hang with nothing touching it, {_AGAIN}"
        )
    if fit.base_tilt_rad > _STEEPEST_BASE_RAD:
        raise RipError(
            f"The servo's axis reads {math.degrees(fit.base_tilt_rad):.0f}° off the vertical. "
            f"Level the base, or if it is level clear the sensor's offset with <cmco>, {_AGAIN}"
        )
