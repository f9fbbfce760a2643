"""Every model of servo, through the real drivers in lockstep and through `rip check`."""

import argparse
import json
import math
from pathlib import Path

import pytest

from identify_samples import probe
from lockstep_rig import lockstep_rig
from rip_cli.commands import check as check_command
from rip_cli.commissioning.plan import make_plan
from rip_cli.doctor.servo import check_servo
from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.rig import Rig
from rip_common.rig_file import parse_rig
from rip_common.servo_model import SERVO_SPECS
from rip_common.signals import State
from rip_drivers.dynamixel import configuration
from rip_drivers.dynamixel.bus import Bus
from rip_drivers.dynamixel.driver import DynamixelDriver
from rip_lab.check import assessment
from rip_lab.check.sketch import SketchedRig
from rip_policy.actor import PolicyActor
from rip_policy.contract import Contract
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import ServoSettings, World, WorldSettings

LQR = Path(__file__).parents[1] / "examples" / "lqr.py"


def built_with(model, **servo):
    rig = on_lockstep_ports(Rig().with_servo(model))
    return rig, World(WorldSettings.for_rig(rig, servo=ServoSettings(**servo)))


@pytest.mark.parametrize("model", SERVO_SPECS)
def test_it_balances_and_the_drivers_table_agrees_with_the_emulators(model):
    rig, world = built_with(model)
    sheet, table = SERVO_SPECS[model].datasheet, world.servo.table
    assert (table["velocity_p_gain"], table["velocity_i_gain"]) == (sheet.p_gain, sheet.i_gain)
    assert table["velocity_limit"] == sheet.velocity_limit
    with lockstep_rig(rig=rig, world=world) as running:
        running.lift_and_balance()
        health = running.servo.health()
    assert not health.warnings
    assert health.values["voltage_v"] == pytest.approx(sheet.family.voltage_v, abs=0.1)
    assert {key: table[key] for key in rig.motor.gains} == rig.motor.gains
    with DynamixelDriver(LockstepHost(world), rig.motor) as driver:
        assert configuration.limit_changes(driver.bus, driver.bus.ping()) == []
        limits = configuration.read_limits(driver.bus, SERVO_SPECS[model])
    assert (limits.min_voltage_v, limits.max_voltage_v) == sheet.family.voltage_limits_v


@pytest.mark.parametrize(("firmware", "address"), [(52, 208), (53, 224)])
def test_an_x330_is_read_where_its_firmware_has_indirect_data(firmware, address):
    rig, world = built_with("XC330-M288", registers={"firmware_version": firmware})
    assert world.servo.table.registers["indirect_data_1"].address == address
    with lockstep_rig(rig=rig, world=world) as running:
        running.lift_and_balance(0.3)
        world.inject("servo-reboot")
        running.reach(State.FAULT, 0.5)
        running.reach(State.WAITING, 2)


@pytest.mark.parametrize(
    ("model", "firmware", "has_it"),
    [("XL330-M288", 45, False), ("XL330-M288", 46, True), ("XM430-W210", 45, True)],
)
def test_startup_configuration_is_touched_only_where_the_firmware_has_it(model, firmware, has_it):
    registers = {"firmware_version": firmware, "startup_configuration": 2}
    rig, world = built_with(model, registers=registers)
    host = LockstepHost(world)
    bus = Bus(host, host.open(rig.motor.port, rig.motor.baud, "servo"), 1)
    changed = [each.register for each in configuration.needed_changes(bus, bus.ping())]
    assert (configuration.reg.STARTUP_CONFIGURATION in changed) == has_it


@pytest.mark.parametrize("model", ["XL330-M288", "XH430-V210"])
def test_a_sag_is_judged_by_the_models_own_voltage(model):
    rig, world = built_with(model)
    with lockstep_rig(rig=rig, world=world) as running:
        running.lift_and_balance(0.2)
        world.inject("supply-sag")
        running.reach(State.FAULT, 0.1)
        assert running.controller.fault.code is Code.SERVO_SUPPLY
        running.reach(State.WAITING, 3)


@pytest.mark.slow
def test_a_soft_servo_is_not_taken_for_a_blocked_one_until_it_is():
    rig, world = built_with("XL330-M077")
    assert len(probe(world, rig=rig)) > 9000
    world.inject("arm-blocked", 60)
    with lockstep_rig(rig=rig, world=world) as running:
        running.requests.swing_up()
        running.reach(State.FAULT, 1)
        assert running.controller.fault.code is Code.ARM_BLOCKED


@pytest.mark.parametrize("model", SERVO_SPECS)
def test_a_swing_up_that_reverses_does_not_hide_a_blocked_arm(model):
    rig, world = built_with(model)
    world.inject("arm-blocked", 60)
    with lockstep_rig(rig=rig, world=world) as running:
        running.requests.swing_up()
        running.reach(State.FAULT, 0.5)
        assert running.controller.fault.code is Code.ARM_BLOCKED


def test_setup_takes_the_model_that_it_finds_with_its_gains_and_baud_rates():
    _, world = built_with("XC330-T288", factory=True, registers={"pwm_slope": 20})
    told = Rig(motor={"baud": 4_500_000, "velocity_p_gain": 77})
    plan = make_plan(LockstepHost(world), on_lockstep_ports(told))
    motor = plan.rig.motor
    assert (motor.model, motor.baud, motor.velocity_p_gain) == ("XC330-T288", 3_000_000, 77)
    assert plan.rig.servo_lag_s == pytest.approx(Rig().servo_lag_s, rel=0.01)
    assert "Servo: PWM Slope from 20 to 255" in plan.lasting_changes()


@pytest.mark.parametrize(
    ("model", "voltage_v", "status"),
    [
        ("XL330-M288", 5.0, "ok"),
        ("XL330-M288", 6.8, "failed"),
        ("XL430-W250", 12.1, "ok"),
        ("XH430-V210", 23.8, "ok"),
        ("XH430-V210", 12.0, "failed"),
    ],
)
def test_doctor_judges_the_supply_by_the_model(model, voltage_v, status):
    rig, world = built_with(model, voltage_v=voltage_v)
    host = LockstepHost(world)
    port = host.open(rig.motor.port, rig.motor.baud, "servo")
    checks = {each.name: each for each in check_servo(host, port, rig.motor, "setup")}
    assert model in checks["servo"].found
    assert checks["servo voltage"].status == status
    assert status == "ok" or f"{SERVO_SPECS[model].voltage_v:g} V" in checks["servo voltage"].fix
    assert checks["servo protection"].status == checks["servo speed limit"].status == "ok"


def test_a_servo_of_another_kind_than_the_rigs_is_not_driven():
    _, world = built_with("XL430-W250")
    words = "is an XL430-W250, but the rig says XM430-W210"
    with pytest.raises(RipError, match=words), lockstep_rig(world=world):
        pass
    assert not world.servo.torque_was_on


@pytest.mark.parametrize(("model", "why"), [("XL430-W250", "no current"), ("XL330-M288", "only")])
def test_a_torque_is_refused_by_name(model, why):
    rig, world = built_with(model)
    words = f"The {model} senses {why}.* cannot be commanded a torque"
    with pytest.raises(RipError, match=words):
        PolicyActor(None, Contract(action="torque", max_torque_nm=0.2), rig)
    with DynamixelDriver(LockstepHost(world), rig.motor) as driver:
        driver.set_current_mode(True)
        with pytest.raises(RipError, match=words):
            driver.connect()
    assert (world.servo.torque_was_on, world.servo.eeprom_writes) == (False, [])


def test_an_xl430_has_no_current_mode_to_be_put_in():
    rig, world = built_with("XL430-W250")
    host = LockstepHost(world)
    bus = Bus(host, host.open(rig.motor.port, rig.motor.baud, "servo"), 1)
    with pytest.raises(RipError, match="refused Operating Mode = 0"):
        bus.write(configuration.reg.OPERATING_MODE, configuration.reg.CURRENT_MODE)


@pytest.mark.parametrize(
    ("label", "model"),
    [
        ("xl430", "XL430-W250"),
        ("XL 430", "XL430-W250"),
        ("xm430w350", "XM430-W350"),
        ("Dynamixel XM540-W270-T/R", "XM540-W270"),
        ("XM540-W270-R", "XM540-W270"),
        ("XC430-T150BB-T", "XC430-W150"),
    ],
)
def test_a_model_may_be_written_as_on_its_label(label, model):
    assert parse_rig(f"motor: {{model: {label}}}", "rig.yaml").motor.model == model


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("AX-12A", "not supported"),
        ("2XL430-W250", "not supported"),
        ("XC330", "say which"),
        ("XM430-210", "say which XM430"),
        ("W270", "in full: XM540-W270"),
    ],
)
def test_another_name_is_refused(label, words):
    with pytest.raises(RipError, match=f"'motor.model' is '{label}', but .*{words}"):
        parse_rig(f"motor: {{model: {label}}}", "rig.yaml")


@pytest.fixture
def check(capsys, monkeypatch):
    monkeypatch.setattr(assessment, "_SIMULATED_S_PER_FIGURE", math.inf)

    def run(words, *policy):
        parser = argparse.ArgumentParser()
        check_command.add_arguments(parser)
        status = check_command.run(parser.parse_args([*map(str, policy), *words.split(), "--json"]))
        return status, json.loads(capsys.readouterr().out)

    return run


@pytest.mark.slow
def test_check_calls_a_servo_too_slow_and_names_one_that_then_balances(check):
    sizes = "--pole-length 10cm --pole-mass 20g --arm-length 0.03"
    status, result = check(f"--servo XH430-W350 {sizes}", LQR)
    assert (status, result["servo_shortfall"]) == (1, "too slow")
    assert "The XH430-W350 is too slow for this pole" in result["verdict"]
    assert result["natural_frequency"] == pytest.approx(math.sqrt(1.5 * 9.81 / 0.1))
    assert result["coupling"] == pytest.approx(1.5 * 0.03 / 0.1)
    assert "XC430-W150" in result["better_servos"]
    status, result = check(f"--servo XC430-W150 {sizes}", LQR)
    assert (status, result["servo_shortfall"]) == (0, None)


@pytest.mark.slow
def test_a_servo_that_is_called_too_weak_drops_the_pole_through_the_real_drivers(check):
    status, result = check("--servo XL330-M077 --pole-mass 1.5kg --arm-length 25cm")
    assert (status, result["servo_shortfall"], result["servo_swing_up_s"]) == (1, "too weak", None)
    sizes = {"pole_mass_kg": 1.5, "arm_length_m": 0.25}
    rig = SketchedRig.on(Rig().with_servo("XL330-M077"), sizes)
    world = World(WorldSettings.for_rig(rig, pole="lifted"))
    with lockstep_rig(rig=rig, world=world) as running:
        running.reach(State.BALANCING, 1)
        world.push()
        running.run(5, lambda: running.controller.state is not State.BALANCING)
        assert running.controller.state is not State.BALANCING


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("--pole-mass 60", "is it 60g?"),
        ("--pole-mass 5", "is it 5g, or really 5kg?"),
        ("--pole-length 30", "is it 30cm or 30mm?"),
        ("--arm-length 15m", "15 m is not from 0.01 to 1 m"),
        ("--pole-length 3kg", "in m or cm or mm"),
        ("--pole-length 0,3", "0.25m"),
        ("--arm-length nan", "cannot read 'nan'"),
    ],
)
def test_check_refuses_a_size_in_the_wrong_unit(check, capsys, words, answer):
    with pytest.raises(SystemExit):
        check(words)
    assert answer in capsys.readouterr().err


def test_check_points_to_the_flag_that_was_left_out(check):
    with pytest.raises(RipError, match="give --servo xl430"):
        check("xl430")
    rig = SketchedRig.on(Rig(), {"pole_length_m": 0.6, "arm_length_m": 0.1})
    assert rig.description.endswith("(no --pole-mass: as the reference rig)")
