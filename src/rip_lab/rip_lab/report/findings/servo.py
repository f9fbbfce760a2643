"""Findings about the servo, its supply and its bus."""

import numpy as np

from rip_common.faults import Code
from rip_common.health import HOT_MARGIN_C
from rip_lab.page import Finding
from rip_lab.report.analysis import Analysis
from rip_lab.report.figures import faults
from rip_lab.report.findings.evidence import reported, times_in_words

_BLOCKED_RAD_S = 0.15
_LAG_FACTOR = 1.3
_LOST_SHARE = 0.03


def blocked_arm(run: Analysis) -> Finding | None:
    stops_s = [each.time_s for each in faults(run.recording) if each.code == Code.ARM_BLOCKED]
    if stops_s:
        evidence = (
            f"It did not turn when told to, and was stopped at {times_in_words(run, stops_s)}."
        )
    elif run.stall and run.stall.speed_rad_s < _BLOCKED_RAD_S:
        evidence = (
            f"At {run.since_start_s(run.stall.time_s):.2f} s it stood still while it was told to "
            f"turn at {run.stall.command_rad_s:.1f} rad/s or more."
        )
    else:
        return None
    return Finding("The arm was blocked", evidence, "Clear its way, and look for a taut cable.")


def weak_servo(run: Analysis) -> Finding | None:
    stall, servo = run.stall, run.recording.rig.servo_model
    if not stall or stall.speed_rad_s < _BLOCKED_RAD_S:
        return None
    return Finding(
        "The servo does not reach the speed that it is told to",
        f"At {run.since_start_s(stall.time_s):.2f} s the arm stayed at {stall.speed_rad_s:.1f} "
        f"rad/s while it was told to turn at {stall.command_rad_s:.1f} or more. A free "
        f"{servo.spec.name} reaches {servo.top_speed_rad_s:.1f} rad/s.",
        "Run rip doctor, which checks the servo's model, its PWM Limit and its supply, and see "
        "that the arm turns freely.",
    )


def saturated_servo(run: Analysis) -> Finding | None:
    if not run.velocity_limit_rad_s:
        return None
    return Finding(
        "The servo is saturated at its Velocity Limit",
        f"The policy asked for up to {np.abs(run.ticks['command_rad_s']).max():.1f} rad/s, and no "
        f"goal went above {run.velocity_limit_rad_s:.1f} rad/s.",
        "Raise the servo's Velocity Limit; rip doctor shows it.",
    )


def lagging_servo(run: Analysis) -> Finding | None:
    rig, lag_s = run.recording.rig, run.figure("servo_lag_s")
    identified = rig.identified if "servo_lag_s" in rig.measured_values else None
    spec = rig.servo_model.spec
    i_gain = identified.velocity_i_gain if identified else spec.default_gains["velocity_i_gain"]
    usual_s = rig.servo_model.delay_s + rig.servo_model.lag_s_at(i_gain)
    if not lag_s > _LAG_FACTOR * usual_s + run.backlash_time_s:
        return None
    source = "rip identify measured" if identified else f"an {spec.name} usually takes about"
    return Finding(
        "The servo lags",
        f"The arm's speed follows its command {lag_s * 1e3:.0f} ms late; "
        f"{source} {usual_s * 1e3:.0f} ms.",
        f"Raise motor.velocity_i_gain (now {rig.motor.velocity_i_gain}) in the rig file, and see "
        "that the arm turns freely. rip identify advises gains for this load.",
    )


def lost_replies(run: Analysis) -> Finding | None:
    _, came, lost = np.diff(reported(run, "replies", "replies_lost")).clip(0)
    # A bus that was cut is a fault, and loses them all.
    shares = (lost / np.maximum(came + lost, 1))[came > lost]
    if len(shares) < 3 or np.median(shares) <= _LOST_SHARE:
        return None
    evidence = f"In a usual second, {np.median(shares):.0%} of the requests got no reply."
    step = "Check the cable and its plugs, and that the adapter and the supply share a ground."
    _, trips_ms = reported(run, "round_trip_ms")
    period_ms = run.recording.contract.period_s * 1e3
    if trips_ms.size and (trip_ms := np.median(trips_ms)) > period_ms:
        evidence += f" A reply takes {trip_ms:.1f} ms, and the policy's step is {period_ms:g} ms."
        step = "The bus is too slow for that rate: run rip doctor, or a policy of a lower rate."
    return Finding("Packets are lost on the servo's bus", evidence, step)


def low_voltage(run: Analysis) -> Finding | None:
    time_s, volts = reported(run, "voltage_v")
    volts = np.where(volts > 0, volts, np.inf)  # 0 until the servo has answered
    sags_s = [each.time_s for each in faults(run.recording) if each.code == Code.SERVO_SUPPLY]
    spec = run.recording.rig.servo_model.spec
    if volts.min(initial=np.inf) <= spec.low_voltage_v:
        evidence = (
            f"It was down to {volts.min():.1f} V at "
            f"{run.since_start_s(time_s[volts.argmin()]):.0f} s. The servo's top speed and torque "
            "fall with it."
        )
    elif sags_s:
        evidence = f"It sagged at {times_in_words(run, sags_s)}, and the arm was stopped."
    else:
        return None
    return Finding("The servo's supply is low", evidence, spec.supply_advice)


def hot_servo(run: Analysis) -> Finding | None:
    time_s, celsius = reported(run, "temperature_c")
    limit_c = run.recording.rig.servo_model.spec.datasheet.family.temperature_limit_c
    if celsius.max(initial=0) < limit_c - HOT_MARGIN_C:
        return None
    return Finding(
        "The servo is hot",
        f"It reached {celsius.max():.0f} °C at {run.since_start_s(time_s[celsius.argmax()]):.0f} "
        f"s. With factory settings it shuts down at {limit_c} °C.",
        "Let it cool. A policy that chatters, or an arm that rubs, heats it.",
    )
