"""The IMU's settings, its stream and its calibration. It is only asked to list its settings."""

import math
from collections.abc import Generator, Iterator

import numpy as np

from rip_cli.doctor.result import CheckResult, judge
from rip_cli.doctor.stream import WATCH_S, judge_delivery, judge_rate
from rip_common.health import LOW_BATTERY_PERCENT
from rip_common.rig import Rig
from rip_common.signals import PoleSample, shortest_angle
from rip_drivers.ebimu import fusion
from rip_drivers.ebimu.console import FACTORY_BAUD_RATES
from rip_drivers.ebimu.driver import EbimuDriver
from rip_drivers.ebimu.frames import Layout
from rip_drivers.ebimu.survey import FAST_IDS, ImuSurvey, survey_imu

_FLAT_BATTERY_PERCENT = 10
_ESSENTIAL_SETTINGS = {"sb", "sog"}  # the rate is measured
_RATE_SETTINGS = {"sb", "sor", "mid"}
_BETTER_RADIO = (
    "Bring the receiver closer, in sight of the pole and away from Wi-Fi and USB 3 sockets."
)
_PAIR = "pair it with the receiver again, which gives it id 0 (see docs/troubleshooting.md)."
_SLIPPED_RAD, _OFF_ZERO_RAD = math.radians(8), math.radians(2)


def check_imu(imu: EbimuDriver, rig: Rig, setup: str) -> Iterator[CheckResult]:
    survey = survey_imu(imu, rig.imu)
    wireless = survey.sensor_id is not None
    imu.use_layout(Layout.from_settings(survey.output, wireless=wireless))
    found = f"{survey.kind} at {survey.baud} baud"
    if not imu.measure_period():
        fix = "Switch the sensor on, and check its battery and radio channel."
        found = f"it answers at {survey.baud} baud, but sends no data"
        yield CheckResult("IMU", "failed", found, f"{fix} If it stays silent, run {setup}.")
        return
    elsewhere = survey.baud not in (rig.imu.baud, *FACTORY_BAUD_RATES) or (
        wireless and rig.imu.sensor_id not in (None, survey.sensor_id)
    )
    if elsewhere:
        found += ", which is not where rip run looks for it"
    yield judge("IMU", found, f"Run {setup}.", failed=elsewhere)
    yield from _check_settings(survey, setup)
    poles = yield from _check_stream(imu, survey, setup)
    if (battery := imu.health().values.get("battery_percent")) is not None:
        yield judge(
            "IMU battery",
            f"{battery:.0f} %",
            "Charge the sensor through its USB socket.",
            failed=battery < _FLAT_BATTERY_PERCENT,
            advice=battery < LOW_BATTERY_PERCENT,
        )
    if rig.calibrated and poles:
        yield _check_calibration(imu, rig, poles, setup)


def _check_settings(survey: ImuSurvey, setup: str) -> Iterator[CheckResult]:
    changes = survey.describe_output_changes()
    yield judge(
        "IMU settings",
        "should change " + ", ".join(changes)
        if changes
        else f"as {survey.wanted.rate_hz} Hz needs",
        f"Run {setup}.",
        failed=_ESSENTIAL_SETTINGS & survey.output_changes.keys(),
        advice=changes,
    )
    reported = fusion.needed_changes(survey.sensor).keys() & survey.sensor.keys()
    changes = [text for text in survey.describe_fusion_changes() if text.split()[0] in reported]
    found = "should change " + ", ".join(changes) if changes else "set for this job"
    yield judge(
        "IMU fusion",
        found if survey.sensor else "the sensor does not list its settings",
        f"Run {setup}.",
        failed=fusion.is_unprotected(survey.sensor) or fusion.delays_gyro(survey.sensor),
        advice=changes,
    )


def _check_stream(
    imu: EbimuDriver, survey: ImuSurvey, setup: str
) -> Generator[CheckResult, None, list[PoleSample]]:
    host = imu.host
    assert imu.port
    poller, poles = host.poller([imu.port]), []
    counts, start_s = [], host.now_s()
    while (remaining_s := start_s + WATCH_S - host.now_s()) > 0 and imu.port:
        if poller.poll(remaining_s * 1000) and (pole := imu.read(host.now_s())):
            poles.append(pole)
            counts.append(imu.frames)
    if len(poles) < 2 or host.now_s() - poles[-1].received_s > WATCH_S / 2:
        fix = "Switch the sensor off and on, and check its battery and the receiver's cable."
        yield CheckResult("IMU rate", "failed", "its data stopped, or froze on one timestamp", fix)
        return []
    received = counts[-1] - counts[0]
    if "sots" in imu.layout.groups:
        span_s, period_s = poles[-1].device_time_s - poles[0].device_time_s, imu.period_s
    else:  # arrivals are too uneven to tell the period closely
        span_s = poles[-1].received_s - poles[0].received_s
        set_s = survey.output.get("sor", 0) / 1000
        period_s = set_s if 0.8 * imu.period_s < set_s else imu.period_s
    period_s = period_s or span_s / received
    yield _check_rate(period_s, survey, setup)
    fix = "Check its cable and its ground." if imu.has_cable else _BETTER_RADIO
    # One bunch of frames may take several of the adapter's transfers.
    bunches = 1 + int(np.sum(np.diff([pole.received_s for pole in poles]) > 0.6 * period_s))
    yield from judge_delivery("IMU", received, span_s / period_s, bunches, fix)
    return poles


def _check_rate(period_s: float, survey: ImuSurvey, setup: str) -> CheckResult:
    """Set-up is named only while it has something left to change."""
    if survey.output_changes.keys() & _RATE_SETTINGS and survey.wanted_id == survey.sensor_id:
        fix = f"Run {setup}."
    elif survey.wanted_id != survey.sensor_id:
        fix = f"Run {setup}. If the sensor then keeps its id {survey.sensor_id}, {_PAIR}"
    elif survey.sensor_id is None:
        fix = "Its settings are right. Try another USB-UART adapter, or a shorter cable."
    elif survey.sensor_id not in FAST_IDS:
        fix = f"Other sensors have the fast ids. Switch them off, and run {setup}."
    else:
        fix = f"Its settings are right, so the radio sets this rate. {_BETTER_RADIO}"
    return judge_rate("IMU", period_s, fix)


def _check_calibration(
    imu: EbimuDriver, rig: Rig, poles: list[PoleSample], setup: str
) -> CheckResult:
    up = np.array(imu.sensor_frame.up(imu.frame))
    slip_rad = math.asin(min(abs(up @ rig.imu.hinge_axis) / (np.linalg.norm(up) or 1), 1))
    if slip_rad > _SLIPPED_RAD + (rig.measured.base_tilt_rad if rig.measured else 0):
        found = f"the hinge is {math.degrees(slip_rad):.0f}° off level: the IMU or the base moved"
        return CheckResult("calibration", "failed", found, f"Fix it on the pole, and run {setup}.")
    swings_rad = np.array([shortest_angle(pole.angle_rad - math.pi) for pole in poles])
    if np.ptp(swings_rad) > _OFF_ZERO_RAD:
        return CheckResult(
            "calibration", "ok", "the hinge is level; the pole moves, so its zero is unchecked"
        )
    off_rad = abs(swings_rad.mean())
    return judge(
        "calibration",
        f"the pole rests {math.degrees(off_rad):.1f}° from hanging",
        f"If it hangs freely, run {setup}.",
        advice=off_rad > _OFF_ZERO_RAD,
    )
