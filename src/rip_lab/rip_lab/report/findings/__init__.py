"""What is wrong with a run. A finding's `kind` is its code, and is the name of its check."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from rip_lab.current_mode import is_in_current_mode
from rip_lab.page import Finding
from rip_lab.report import policies
from rip_lab.report.analysis import Analysis
from rip_lab.report.findings import mechanics, policy, sensor, servo, symptoms

Check = Callable[[Analysis], Finding | None]

# Each of these can bring the pole down. The surest and the gravest come first.
_CAUSES: tuple[Check, ...] = (
    policy.margin_test,
    sensor.wrong_gyro,
    policy.wrong_hand,
    servo.blocked_arm,
    mechanics.knocked,
    mechanics.rig_changed,
    mechanics.play,
    servo.weak_servo,
    servo.saturated_servo,
    mechanics.hinge_friction,
    sensor.sensor_bias,
    sensor.delay,
    servo.lagging_servo,
    sensor.lost_frames,
    sensor.bunched_frames,
    servo.lost_replies,
    servo.low_voltage,
)
_OTHERS: tuple[Check, ...] = (
    servo.hot_servo,
    sensor.low_battery,
    symptoms.faulted,
    symptoms.interrupted,
    symptoms.saturated_servo,
    symptoms.oscillation,
)
# These depend on the contract, or blame the policy.
_FOR_EACH_POLICY = (
    policy.wrong_hand,
    policy.weak_policy,
    sensor.delay,
    symptoms.saturated_servo,
    symptoms.oscillation,
)
_JUDGED_BY = {
    "sensor_delay_s": "the sensor's delay",
    "dry_friction_rad_s2": "the hinge's friction",
    "servo_lag_s": "the servo's lag",
    "tilt_bias_rad": "the tilt's bias",
    "gyro_bias_rad_s": "the gyro's bias",
}


def find(run: Analysis) -> dict[str, Finding]:
    """By kind. Causes come before their symptoms."""
    found = _apply(_CAUSES, run)
    if not found.keys() - {"knocked"}:
        found |= _apply([policy.weak_policy], run)
    has_cause = bool(found)
    found |= _apply(_OTHERS, run)
    if len(run.fall_ticks):
        found["fell"] = symptoms.fell(run, has_cause=has_cause)
    found |= _apply([symptoms.never_balanced, symptoms.incomplete], run)
    return found or _apply([symptoms.warned], run)


def unjudged(run: Analysis) -> list[str]:
    """In words, what the recording does not settle."""
    subjects = [words for key, words in _JUDGED_BY.items() if run.figures[key] is None]
    if is_in_current_mode(run.recording):  # which no further taps would show
        subjects.remove(_JUDGED_BY["servo_lag_s"])
    if run.has_encoder:  # an encoder has none
        subjects.remove(_JUDGED_BY["gyro_bias_rad_s"])
    return subjects + ["the devices' heat and supply"] * (not run.recording.diagnostics)


def _apply(checks: Iterable[Check], run: Analysis) -> dict[str, Finding]:
    return {check.__name__: finding for check in checks if (finding := _judge(check, run))}


def _judge(check: Check, run: Analysis) -> Finding | None:
    if check not in _FOR_EACH_POLICY or len(run.by_policy) == 1:
        return check(run)
    for part in reversed(run.by_policy):
        if finding := check(part):
            name = policies.name_of(part.recording)
            return replace(finding, evidence=f"Under {name}: {finding.evidence}")
    return None
