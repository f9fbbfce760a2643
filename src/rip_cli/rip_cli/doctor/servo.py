"""The servo's link, supply and settings. Nothing moves, and all is left as it was."""

from collections.abc import Iterator

from rip_cli.doctor.ports import INSTALL_RULES
from rip_cli.doctor.result import CheckResult, judge
from rip_cli.doctor.tick import check_tick
from rip_common.health import HOT_MARGIN_C
from rip_common.ports import Host, Port
from rip_common.rig import ServoConfig
from rip_common.servo_model import SPECS_BY_NUMBER, ServoSpec
from rip_control.link import LONGEST_ROUND_TRIP_PERIODS
from rip_drivers.dynamixel import configuration
from rip_drivers.dynamixel import registers as reg
from rip_drivers.dynamixel.bus import Bus, Identity
from rip_drivers.dynamixel.survey import (
    LEAST_FAST_BAUD,
    answers_reads,
    locate_servo,
)
from rip_policy.contract import Contract

_SUPPLY_TOLERANCE = 1.02  # some models' ratings end at just the 12 V or 24 V that supplies give
_PINGS = 100


def check_servo(host: Host, port: Port, wanted: ServoConfig, setup: str) -> Iterator[CheckResult]:
    bus, identity = locate_servo(host, port, wanted.id)
    spec = SPECS_BY_NUMBER[identity.model]
    found = f"{spec.name}, firmware {identity.firmware}, ID {identity.servo_id} at {port.baud} baud"
    elsewhere = (identity.servo_id, port.baud) != (wanted.id, wanted.baud)
    if elsewhere:
        found += f", not ID {wanted.id} at {wanted.baud}"
    if bus.protocol == 1:
        found += ", but it speaks Protocol 1.0"
    is_slow = port.baud < LEAST_FAST_BAUD
    yield judge("servo", found, f"Run {setup}.", failed=elsewhere or is_slow or bus.protocol == 1)
    if spec.name != wanted.model:
        found = f"the rig says {wanted.model}, so simulations have the wrong top speed and torque"
        yield CheckResult("servo model", "failed", found, f"Run {setup}.")
    yield from _check_link(bus, setup)
    if answers_reads(bus):
        yield from check_tick(bus)
        yield from _check_condition(bus, spec, setup)
        yield from _check_settings(bus, identity, setup)
    else:
        found = "unknown: it answers only pings (Status Return Level 0), which rip run undoes"
        fix = "Switch its power off and on, and run this again."
        yield CheckResult("servo settings", "advice", found, fix)


def _check_link(bus: Bus, setup: str) -> Iterator[CheckResult]:
    trip_s, period_s = bus.round_trip_s(), Contract().period_s
    fix = f"Run `{INSTALL_RULES}`, and plug the U2D2 straight into the computer."
    yield judge(
        "servo round trip",
        f"{trip_s * 1000:.1f} ms, and {1 / period_s:g} Hz allows {period_s * 1000:g} ms",
        f"Run {setup}, which raises the baud rate." if bus.port.baud < LEAST_FAST_BAUD else fix,
        failed=trip_s > LONGEST_ROUND_TRIP_PERIODS * period_s,
        advice=trip_s > period_s,
    )
    lost = sum(bus.ping(attempts=1) is None for _ in range(_PINGS))
    yield judge(
        "servo loss",
        f"{lost} of {_PINGS} pings went unanswered",
        "Reseat or shorten its cable, and give the U2D2 and the supply one ground.",
        failed=lost > _PINGS / 20,
        advice=lost,
    )


def _check_condition(bus: Bus, spec: ServoSpec, setup: str) -> Iterator[CheckResult]:
    limits = configuration.read_limits(bus, spec)
    least_v, most_v = spec.datasheet.family.supply_range_v
    voltage_v = bus.read(reg.PRESENT_INPUT_VOLTAGE) / 10
    yield judge(
        "servo voltage",
        f"{voltage_v:.1f} V",
        spec.supply_advice,
        failed=not min(least_v, spec.low_voltage_v) <= voltage_v <= _SUPPLY_TOLERANCE * most_v,
        advice=voltage_v <= spec.low_voltage_v,
    )
    temperature_c = bus.read(reg.PRESENT_TEMPERATURE)
    yield judge(
        "servo temperature",
        f"{temperature_c} °C, and it shuts down at {limits.temperature_c} °C",
        "Let it cool.",
        failed=temperature_c >= limits.temperature_c,
        advice=temperature_c >= limits.temperature_c - HOT_MARGIN_C,
    )
    errors = bus.read(reg.HARDWARE_ERROR_STATUS)
    fix = f"Put that right, then switch the servo's power off and on, or run {setup}."
    yield judge("servo alerts", reg.hardware_errors_in_words(errors) or "none", fix, failed=errors)


def _check_settings(bus: Bus, identity: Identity, setup: str) -> Iterator[CheckResult]:
    changes = configuration.needed_changes(bus, identity)
    found = "must change " + ", ".join(map(str, changes)) if changes else "as 500 Hz needs"
    yield judge("servo settings", found, f"Run {setup}.", failed=changes)
    changes = configuration.limit_changes(bus, identity)
    limit = bus.read(reg.VELOCITY_LIMIT)
    yield judge(
        "servo speed limit",
        f"Velocity Limit {limit}, which is {limit * reg.VELOCITY_STEP_RAD_S:.1f} rad/s",
        f"Run {setup}, which raises it to the factory's.",
        failed=any(map(configuration.is_crippling, changes)),
        advice=any(change.register == reg.VELOCITY_LIMIT for change in changes),
    )
    others = [str(change) for change in changes if change.register != reg.VELOCITY_LIMIT]
    found = "should change " + ", ".join(others) if others else "as this job needs"
    yield judge("servo protection", found, f"Run {setup}.", advice=others)
    if bus.read(reg.TORQUE_ENABLE):
        fix = "Switch its power off and on. rip setup and rip run also release it."
        yield CheckResult("servo torque", "advice", "another program has left it on", fix)
