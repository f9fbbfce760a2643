"""`rip setup` in lockstep, against mock devices at factory settings."""

import itertools
import math
import os
import random
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rip_bringup
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_cli.commissioning import messages
from rip_cli.commissioning.plan import carry_out, make_plan
from rip_cli.commissioning.rig_values import MEASURED_KEYS
from rip_cli.doctor.checks import check_devices
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.rig_file import load_rig, load_rig_to_update, update_rig_file
from rip_common.servo_model import SERVO_SPECS, W350, ServoModel
from rip_common.signals import State
from rip_control.stepping import run_for
from rip_policy.model import load_policy
from rip_sim.faults import parse_schedule
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import SQUARE_MOUNTINGS, EbimuSettings, ServoSettings, World, WorldSettings
from stalling import StallingHost

pytestmark = pytest.mark.slow
REFERENCE = WorldSettings().mechanics
RIGS = list(itertools.product(range(24), ["reference", "mirrored"], ["wireless", "wired"]))
if not os.environ.get("RIP_EVERY_MOUNTING"):
    RIGS = [RIGS[4 * random.Random(kind).randrange(24) + kind] for kind in (1, 2)]  # both of each


def factory_world(imu=(), servo=(), faults="", **changes):
    imu = {"mounting": SQUARE_MOUNTINGS[9].skewed(3), "gyro_bias_rad_s": 0.05, **dict(imu)}
    return World(
        WorldSettings(
            imu=EbimuSettings(factory=True, angle_bias_rad=0, **imu),
            servo=ServoSettings(factory=True, **dict(servo)),
            faults=tuple(parse_schedule(faults)),
            **changes,
        )
    )


def plan_for(world):
    return make_plan(LockstepHost(world), on_lockstep_ports(Rig()))


def set_up(world, path, interrupted=lambda: False):
    host = LockstepHost(world)
    plan = make_plan(host, on_lockstep_ports(load_rig_to_update(path, MEASURED_KEYS)))
    update_rig_file(path, carry_out(host, plan, interrupted))
    return load_rig(path)


def assert_measured(world, rig, zero_within_deg=0.2):
    truth = world.settings.imu
    sign = 1 if world.settings.mechanics.handedness == "reference" else -1
    hinge = sign * np.array(truth.mounting.hinge_axis)
    zero_deg = math.degrees(np.cross(truth.mounting.up_axis, hinge) @ rig.imu.up_axis)
    hinge_deg = math.degrees(math.dist(hinge, rig.imu.hinge_axis))
    bias_rad_s = rig.imu.gyro_bias_rad_s - sign * truth.gyro_bias_rad_s
    mechanics, measured = world.plant.mechanics, rig.measured
    for key, share in (("natural_frequency_rad_s", 0.01), ("coupling", 0.02)):
        assert getattr(measured, key) == pytest.approx(getattr(mechanics, key), rel=share)
    assert math.degrees(abs(measured.base_tilt_rad - mechanics.base_tilt_rad)) < 0.5
    assert rig.calibrated
    assert np.dot(rig.imu.up_axis, truth.mounting.up_axis) > 0.999
    assert abs(zero_deg) < zero_within_deg
    assert hinge_deg < 0.5
    assert abs(bias_rad_s) < 0.003
    assert not world.plant.torque_on
    assert world.time_s < 45
    plant = world.plant
    rate_rad = plant.pole_rate_rad_s / plant.mechanics.natural_frequency_rad_s
    assert math.hypot(math.pi - abs(plant.pole_rad), rate_rad) < math.radians(1.5)


def assert_balances(world, rig, seconds=3.0, each_turn=lambda: None):
    policy = load_policy(SHIPPED_POLICY)
    with open_loop(LockstepHost(world), rig, policy, policy.contract) as loop:
        world.lift()
        run_for(loop, seconds, each_turn)
        assert (loop.controller.state, loop.controller.falls) == (State.BALANCING, 0)
        assert not world.hand.holding
        assert abs(world.plant.pole_rad) < math.radians(3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rig.yaml"


@pytest.mark.parametrize(("index", "hand", "family"), RIGS)
def test_any_mounting_balances_after_setup(path, index, hand, family):
    imu = {"mounting": SQUARE_MOUNTINGS[index].skewed(4, index), "wired": family == "wired"}
    world = factory_world(imu, mechanics=replace(REFERENCE, handedness=hand), seed=index)
    rig = set_up(world, path)
    assert_measured(world, rig)
    assert_balances(world, rig)


@pytest.mark.parametrize(("pole_m", "arm_m"), [(0.08, 0.25), (0.5, 0.06)])
def test_zero_of_an_extreme_pole_that_friction_holds_off_the_vertical(path, pole_m, arm_m):
    scale, stuck_rad = pole_m / REFERENCE.pole_length_m, math.radians(1)
    mass_kg, com_m = REFERENCE.pole_mass_kg * scale, REFERENCE.pole_com_m * scale
    mechanics = replace(
        REFERENCE,
        arm_length_m=arm_m,
        pole_length_m=pole_m,
        pole_mass_kg=mass_kg,
        pole_com_m=com_m,
        pole_inertia_kg_m2=REFERENCE.pole_inertia_kg_m2 * scale**3,
        pole_damping_nm_s_rad=REFERENCE.pole_damping_nm_s_rad * scale**3,
        pole_friction_nm=mass_kg * 9.81 * com_m * stuck_rad,
    )
    world = factory_world(mechanics=mechanics)
    world.plant.place_pole(math.pi - 0.9 * stuck_rad, 0)
    arm_rad = []
    assert_measured(world, set_up(world, path, lambda: arm_rad.append(world.plant.arm_rad)))
    assert np.abs(arm_rad).max() < math.radians(45)


def test_second_hand_devices_and_a_stale_file(path):
    path.write_text(
        "# Mine.\nname: bench\ncalibrated: true\n"
        "imu: {baud: 9600, sensor_id: 3, hinge_axis: [0, 0, 0], gyro_bias_rad_s: 0.4}\n"
        "motor:\n  id: 9\n  baud: 57600\n  velocity_p_gain: 120  # tuned\n"
    )
    sensor = {"sid": 20, "sem": 1, "ssg": 1, "raa_l": 0, "raa_t": 0, "sffa": 50}
    registers = {"id": 200, "baud_rate": 2, "drive_mode": 1, "velocity_limit": 50}
    left_running = {"operating_mode": 1, "torque_enable": 1}
    world = factory_world(
        {"output": {"sb": 6, "sof": 1}, "sensor": sensor},
        {"registers": registers | left_running},
    )
    host = LockstepHost(world)
    shown = make_plan(host, on_lockstep_ports(Rig())).lasting_changes()
    assert (world.servo.eeprom_writes, world.imu.console.writes) == ([], [])

    rig = set_up(world, path)
    assert len(shown) == len(world.servo.eeprom_writes) + len(world.imu.console.writes)
    assert {"Servo: Baud Rate from 115200 to 3000000", "Servo: Drive Mode from 1 to 0"} < set(shown)
    fusion = {"sid": 0, "sem": 0, "ssg": 5, "raa_l": 0.1, "raa_t": 20000, "sffa": 10}
    assert fusion.items() <= world.imu.console.sensor.items()
    assert (rig.name, rig.motor.id, rig.motor.velocity_p_gain) == ("bench", 200, 120)
    assert "# tuned" in path.read_text()
    assert_measured(world, rig)
    assert make_plan(host, rig).lasting_changes() == []
    assert_balances(world, rig)


@pytest.mark.parametrize("refuses", [True, False], ids=["refuses", "ignores"])
def test_sensor_that_takes_no_command_and_an_attitude_that_the_arm_disturbs(
    path, monkeypatch, caplog, refuses
):
    world = factory_world({"sensor": {"raa_t": 0, "sffa": 20}})
    receive = world.imu.receive

    def without_the_sensors_commands(data, baud):
        if not data.startswith(b"<00"):
            receive(data, baud)
        elif refuses:
            receive(b"<nonsense>", baud)

    monkeypatch.setattr(world.imu, "receive", without_the_sensors_commands)
    rig = set_up(world, path)
    assert "The sensor " + ("refused" if refuses else "did not answer") in caplog.text
    assert_measured(world, rig)


def test_balances_while_the_arm_tilts_the_attitude_by_more_than_the_trained_bias(path):
    world = factory_world()
    rig = set_up(world, path)
    world.imu.console.sensor["raa_t"] = 0  # as after the protection has timed out
    errors_rad, pushes_s = [], [world.time_s + after_s for after_s in (6, 4, 2)]

    def push_and_watch():
        errors_rad.append(world.imu.sensor.fusion.tilt_error_rad)
        if pushes_s and world.time_s > pushes_s[-1]:
            pushes_s.pop()
            world.push(1.5)

    assert_balances(world, rig, 10.0, push_and_watch)
    assert np.abs(errors_rad).max() > 3 * 0.00435


def rate_check(world, rig):
    checks = list(check_devices(LockstepHost(world), rig, "`rip setup`"))
    assert [each.name for each in checks if each.status == "failed"] in ([], ["IMU rate"])
    return next(each for each in checks if each.name == "IMU rate")


def test_a_sensor_that_keeps_a_slow_id_is_still_heard_and_doctor_has_another_way(path, monkeypatch):
    world = factory_world({"sensor": {"sid": 9}})
    receive = world.imu.receive
    monkeypatch.setattr(
        world.imu, "receive", lambda data, baud: receive(data.replace(b"sid", b"xid"), baud)
    )
    with pytest.raises(RipError, match="too slow"):
        set_up(world, path)
    assert world.imu.console.output["mid"] == 9
    check = rate_check(world, on_lockstep_ports(Rig()))
    assert (check.status, "pair it" in check.fix) == ("failed", True)


def test_a_longer_radio_gap_repeats_the_step_and_does_not_spoil_the_zero(path):
    world = factory_world(faults="imu-silent@0.5:0.3")
    assert_measured(world, set_up(world, path))


SOFT_SERVO = SERVO_SPECS["XL330-M077"]
FAILURES = {
    "swinging": ({"pole": "swinging"}, "pole is swinging by 3"),
    "held": ({"pole": "held"}, "held or blocked"),
    "blocked": ({"pole": "blocked"}, "held or blocked"),
    "held-up": ({"pole": "lifted"}, "it was held up"),
    "on-arm": ({"imu": {"fixed_to": "arm"}}, "not on the pole but on the arm"),
    "on-table": ({"imu": {"fixed_to": "table"}}, "the IMU is not on the pole"),
    "sensor-off": ({"imu": {"switched_on": False}}, "Switch the sensor on"),
    "unpowered": ({"servo": {"powered": False}}, "its supply"),
    "slow-usb": ({"servo": {"reply_latency_s": 0.016}}, "too slow.*rip doctor"),
    "arm-blocked": ({"faults": "arm-blocked@0:60"}, "arm is blocked"),
    "soft-arm-blocked": (
        {"faults": "arm-blocked@0:60", "servo_model": ServoModel.typical(SOFT_SERVO)},
        "arm did not move",
    ),
    "lasting alert": ({"servo": {"voltage_v": 9.0}}, "back after a reboot: input voltage"),
    "power-cut": ({"faults": "brown-out@0.3:0.8"}, "stopped answering"),
    "imu-lost": ({"faults": "imu-unplugged@0.3:60"}, "IMU was unplugged"),
}


@pytest.mark.parametrize(("changes", "cause"), FAILURES.values(), ids=FAILURES)
def test_failure_names_its_cause_and_leaves_the_file_and_torque_off(path, changes, cause):
    world = factory_world(**changes)
    path.write_text("name: mine\n")
    with pytest.raises(RipError, match=cause):
        set_up(world, path)
    assert path.read_text() == "name: mine\n"
    assert not world.plant.torque_on
    assert world.time_s < 45


def test_swapped_ports_are_named_and_the_imu_gets_no_servo_packet(monkeypatch):
    world = factory_world()
    monkeypatch.setattr(world.imu, "receive", lambda *_: pytest.fail("written to"))
    rig = on_lockstep_ports(Rig())
    with pytest.raises(RipError, match="swapped"):
        make_plan(LockstepHost(world), rig.with_ports(rig.motor.port, rig.imu.port))


def test_the_example_file_has_every_setting_at_its_default():
    example = Path(rip_bringup.__file__).resolve().parents[1] / "config" / "rig.yaml"
    rig = load_rig(example)
    assert rig == Rig()
    for group in (rig, rig.imu, rig.motor, rig.safety):
        for key in type(group).model_fields.keys() - {"identified"}:
            assert f"{key}:" in example.read_text()


def test_a_tilted_base_is_measured_said_and_biases_nothing(path):
    tilt = {"base_tilt_rad": math.radians(2), "base_tilt_azimuth_rad": 2.5}
    for handedness, arm_rad in (("reference", 2.4), ("mirrored", -1.0)):
        mechanics = replace(REFERENCE, handedness=handedness, **tilt)
        world = factory_world(mechanics=mechanics, arm_rad=arm_rad)
        rig = set_up(world, path)
        assert_measured(world, rig)
        assert rig.measured.base_tilt_azimuth_rad == pytest.approx(2.5, abs=0.15)
        assert re.search(
            r"Base: +(1\.[789]|2\.[0-3])° off level", messages.result(rig.model_dump())
        )
    assert_balances(world, rig)


def test_a_w350_and_another_pole_are_what_gets_simulated(path):
    mechanics = REFERENCE.matching({"natural_frequency_rad_s": 9.0, "coupling": 1.3})
    world = factory_world(mechanics=mechanics, servo_model=ServoModel.typical(W350))
    rig = set_up(world, path)
    assert_measured(world, rig)
    assert rig.servo_model.top_speed_rad_s == pytest.approx(4.82, abs=0.01)
    assert rig.mechanics().coupling == pytest.approx(1.3, rel=0.02)
    assert "level to within" in messages.result(rig.model_dump())


@pytest.mark.parametrize(("frequency_rad_s", "is_kept"), [(7.2, True), (9.0, False)])
def test_what_was_identified_of_another_pole_no_longer_counts(path, frequency_rad_s, is_kept):
    values = {"natural_frequency_rad_s": frequency_rad_s, "coupling": 0.79, "servo_gain": 1.1}
    values |= dict.fromkeys(("viscous_friction_per_s", "dry_friction_rad_s2", "servo_lag_s"), 0.05)
    values |= dict.fromkeys(("servo_delay_s", "imu_delay_s"), 0.002)
    estimates = {key: {"value": each, "low": each, "high": each} for key, each in values.items()}
    update_rig_file(path, {"identified": estimates | Rig().motor.gains})
    rig = set_up(factory_world(), path)
    assert rig.identified.coupling.settled == is_kept
    assert rig.identified.natural_frequency_rad_s.value == frequency_rad_s
    assert rig.mechanics().natural_frequency_rad_s == pytest.approx(7.2, rel=0.01)
    assert rig.servo_model.gain == 1.1


def test_a_servo_that_is_limited_in_every_way_takes_a_tap_after_setup(path):
    lowered_and_right = {
        "pwm_limit": (300, 885),
        "goal_pwm": (200, 885),
        "velocity_limit": (60, 330),
        "current_limit": (100, 1193),
        "profile_acceleration": (10, 0),
        "temperature_limit": (25, 80),
        "min_voltage_limit": (140, 95),
        "max_voltage_limit": (110, 160),
        "shutdown": (0x05, 0x35),
    }
    lowered = {name: value for name, (value, _) in lowered_and_right.items()}
    world = factory_world(servo={"registers": {"operating_mode": 1, **lowered}})
    rig = set_up(world, path)
    taps_s = [world.time_s + 3.5]

    def tap():
        if taps_s and world.time_s > taps_s[0] and taps_s.pop():
            world.push()

    assert_balances(world, rig, 4.0, tap)
    assert not taps_s
    for name, (_, right) in lowered_and_right.items():
        assert world.servo.table[name] == right, name


def test_a_v5_has_its_gyro_filter_opened(path):
    world = factory_world({"version": 5})
    assert_measured(world, set_up(world, path))
    assert world.imu.console.sensor["lpfg"] == 6


def test_a_servo_that_speaks_protocol_1_is_found_at_any_id_and_switched(path):
    world = factory_world(
        servo={"registers": {"protocol_type": 1, "id": 77, "torque_enable": 1, "operating_mode": 1}}
    )
    plan = plan_for(world)
    assert "Servo: Protocol Type from 1 to 2" in plan.lasting_changes()
    assert carry_out(LockstepHost(world), plan)["motor"]["id"] == 77
    assert world.servo.table["protocol_type"] == 2


@pytest.mark.parametrize(
    "registers", [{}, {"status_return_level": 0}, {"protocol_type": 1}], ids=str
)
def test_nothing_at_all_is_switched_before_the_question(registers):
    running = {"operating_mode": 1, "torque_enable": 1, "goal_velocity": 20}
    world = factory_world(servo={"registers": running | registers})
    world.servo.firmware.write = lambda *_: pytest.fail("written to")
    notice = messages.notice(plan_for(world))
    assert (world.plant.torque_on, world.imu.console.writes) == (True, [])
    assert ("left the servo's torque on" in notice) == ("status_return_level" not in registers)


def test_a_servo_that_answers_only_pings_is_put_right_after_the_question(path):
    world = factory_world(servo={"registers": {"status_return_level": 0, "pwm_limit": 300}})
    assert "any mode or limit" in messages.notice(plan_for(world))
    set_up(world, path)
    assert world.servo.table["pwm_limit"] == 885


def test_after_an_alert_running_it_again_works(path):
    world = factory_world(faults="servo-alert@0.3")
    with pytest.raises(RipError, match=r"overload.*run this again"):
        set_up(world, path)
    assert "alert (overload)" in messages.notice(plan_for(world))
    world.hang()
    assert set_up(world, path).calibrated


def test_the_cables_home_is_where_it_was_set_up(path):
    world = factory_world({"wired": True})
    assert "unwind any cable" in messages.notice(plan_for(world))
    rig = set_up(world, path)
    world.plant.reset(arm_rad=1.5 * math.tau)

    def turns():
        with open_loop(LockstepHost(world), rig) as loop:
            return loop.servo.turns

    assert turns() == pytest.approx(1.5, abs=0.02)
    set_up(world, path)
    assert turns() == pytest.approx(0, abs=0.02)


def test_a_250_hz_radio_link_goes_through_setup_and_doctor_and_balances(path, monkeypatch):
    monkeypatch.setattr("rip_sim.ebimu.device._RADIO_SLOT_MS", 4)
    world = factory_world()
    rig = set_up(world, path)
    assert_measured(world, rig)
    check = rate_check(world, rig)
    assert (check.status, check.found[:6], "setup" in check.fix) == ("advice", "250 Hz", False)
    assert_balances(world, rig)
    with open_loop(LockstepHost(world), rig) as loop:
        run_for(loop, 0.2)
        assert loop.imu.frames_lost == 0


@pytest.mark.parametrize("period_s", [0.3, 0.87, 2.0])
def test_repeated_gaps_of_150_ms_are_ridden_through(path, caplog, period_s):
    world = factory_world()
    send = world.imu._send

    def with_gaps(frame, now_ms, baud):
        if not world.servo.table["bus_watchdog"] or now_ms / 1000 % period_s >= 0.148:
            send(frame, now_ms, baud)

    world.imu._send = with_gaps
    assert_measured(world, set_up(world, path), zero_within_deg=0.3)
    assert "starts again" not in caplog.text


def test_short_stalls_of_the_mock_spoil_nothing(path):
    world = factory_world()
    host = StallingHost(world, per_s=4, longest_s=0.026, seed=3)
    update_rig_file(path, carry_out(host, make_plan(host, on_lockstep_ports(Rig()))))
    assert_measured(world, load_rig(path), zero_within_deg=0.4)


def test_the_arm_is_driven_only_at_the_priority_that_is_given():
    world, held, seen = factory_world(), [], set()

    @contextmanager
    def priority():
        held.append(True)
        yield
        held.pop()

    def watch():
        seen.add((world.plant.torque_on, bool(held)))
        return (True, True) in seen

    with pytest.raises(KeyboardInterrupt):
        carry_out(LockstepHost(world), plan_for(world), watch, priority)
    assert (True, False) not in seen


def test_incessant_stalls_are_refused():
    host = StallingHost(factory_world(), per_s=40, longest_s=0.026, seed=3)
    with pytest.raises(RipError, match="too many gaps"):
        carry_out(host, make_plan(host, on_lockstep_ports(Rig())))
    assert not host.world.plant.torque_on
