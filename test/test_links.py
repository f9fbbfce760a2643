"""What lies between the devices and the program, and the drivers' answers to it, in lockstep."""

import math
import statistics
from dataclasses import replace

import numpy as np
import pytest

from lockstep_rig import lockstep_rig
from rip_cli.doctor.tick import check_tick
from rip_common.errors import RipError
from rip_common.rig import ImuConfig, Rig
from rip_common.signals import State
from rip_drivers.dynamixel import packets
from rip_drivers.dynamixel import registers as reg
from rip_drivers.dynamixel.bus import Bus
from rip_drivers.dynamixel.survey import clear_alert
from rip_sim.lockstep import SERVO_PORT, LockstepHost, on_lockstep_ports
from rip_sim.world import (
    EbimuSettings,
    Flaws,
    LinkSettings,
    QuadratureSettings,
    ServoSettings,
    World,
    WorldSettings,
)

BAUD = 3_000_000
STEADY = LinkSettings(hold_up_chance=0, radio_burst_chance=0)
SPLIT = pytest.mark.parametrize("split", [False, True], ids=["composed", "split"])


def servo_bus(baud=BAUD, **settings):
    world = World(WorldSettings(**settings))
    host = LockstepHost(world)
    return world, Bus(host, host.open(SERVO_PORT, baud, "servo"), 1)


def turn(rig):
    rig.controller.probe(lambda *_: 4.0)
    rig.run(0.2)


@pytest.mark.parametrize("timer_s", [0.001, 0.016])
def test_a_read_takes_one_period_of_the_latency_timer_as_owners_measure(timer_s):
    _, bus = servo_bus(link=replace(STEADY, latency_timer_s=timer_s))
    assert bus.round_trip_s() == pytest.approx(timer_s)


def test_at_the_factorys_baud_rate_the_wire_takes_longest():
    _, bus = servo_bus(57600, servo=ServoSettings(factory=True), link=STEADY)
    wire_s = (10 + 14) * 10 / 57600 + 0.0005
    assert wire_s < bus.round_trip_s() < wire_s + 0.0015


def test_a_write_straight_after_a_request_collides_with_its_reply():
    world, bus = servo_bus(link=STEADY)
    bus.port.write(packets.ping(1))
    bus.write_unanswered(reg.VELOCITY_P_GAIN, 123)
    assert bus.await_status(3) is None
    assert (world.servo.bus.collisions, bus.read(reg.VELOCITY_P_GAIN)) == (1, 100)


def test_frames_come_in_bunches_and_are_lost_in_bursts_by_a_clock_that_is_off():
    with lockstep_rig(link=LinkSettings(sensor_clock_error=0.01, radio_burst_chance=0.02)) as rig:
        ticks = rig.run(3)
        assert 20 < rig.imu.frames_lost < 120
    elapsed_s, stamped_s = np.diff(ticks["time_s"]), np.diff(ticks["device_time_s"])
    assert stamped_s.sum() / elapsed_s.sum() == pytest.approx(1.01, abs=0.002)
    assert stamped_s.max() > 0.007
    assert (elapsed_s - stamped_s).max() > 0.0015


def test_the_supply_fades_only_under_torque():
    flaws = Flaws(supply_fade=0.1, supply_fade_s=0.2)
    with lockstep_rig(flaws=flaws) as rig:
        rig.run(1.1)
        assert rig.servo.health().values["voltage_v"] == 12
        rig.controller.probe(lambda *_: 0.0)
        rig.run(1.1)
        assert rig.servo.health().values["voltage_v"] == pytest.approx(10.8)


def test_the_hinge_sticks_and_the_base_is_not_level():
    plant = World().plant
    assert abs(plant.hinge_rad) != pytest.approx(math.pi, abs=math.radians(0.1))
    for tilt_deg, sticks in ((0.05, True), (0.3, False)):
        plant.place_pole(math.radians(tilt_deg), 0.0)
        plant.step(300)
        assert (math.degrees(plant.pole_rad) < 1.1 * tilt_deg) == sticks


@pytest.mark.parametrize("baud", [1_000_000, BAUD])
def test_a_stop_straight_after_a_tick_reaches_the_servo(baud):
    servo = ServoSettings(registers={"baud_rate": 3 if baud < BAUD else 5})
    with lockstep_rig(rig=Rig(motor={"baud": baud}), servo=servo) as rig:
        turn(rig)
        rig.servo.command(4.0, rig.world.time_s)
        rig.servo.stop()
        rig.stall(0.001)
        assert rig.world.servo.table["goal_velocity"] == 0
    assert rig.world.servo.bus.collisions == 0


@SPLIT
def test_nothing_collides_through_bunches_losses_an_alert_and_its_reset(split):
    link = LinkSettings(hold_up_chance=0.2, radio_burst_chance=0.05)
    with lockstep_rig(pole="lifted", link=link, split=split) as rig:
        rig.lift_and_balance(0.6)
        rig.world.inject("servo-alert")
        rig.reach(State.FAULT, 0.1)
        rig.requests.reset()
        rig.reach(State.WAITING, 1)
    assert rig.world.servo.bus.collisions == 0


def lose_the_first_reboot(world):
    receive, losses = world.servo.receive, [packets.reboot(1)]
    world.servo.receive = lambda data, baud: losses.pop() if data in losses else receive(data, baud)
    return losses


@SPLIT
def test_one_reset_clears_an_alert_although_its_reboot_is_lost(split):
    with lockstep_rig(split=split) as rig:
        rig.world.inject("servo-alert")
        rig.reach(State.FAULT, 0.1)
        losses = lose_the_first_reboot(rig.world)
        rig.requests.reset()
        rig.reach(State.WAITING, 1)
    assert not losses
    assert not rig.world.servo.torque_was_on


def test_a_lost_reboot_is_not_taken_for_a_lasting_alert():
    world = World()
    world.inject("servo-alert")
    losses = lose_the_first_reboot(world)
    clear_alert(LockstepHost(world), on_lockstep_ports(Rig()).motor)
    assert not losses
    assert world.servo.table["hardware_error_status"] == 0


@pytest.mark.parametrize("seed", range(4))  # which sets the phases of the two adapters
def test_with_split_a_late_reply_does_not_leave_the_arm_a_tick_old(seed):
    with lockstep_rig(split=True, link=STEADY, seed=seed) as rig:
        turn(rig)

        def age_s():
            """Of the arm's angle, just after the next tick."""
            count = rig.loop.log.count
            rig.run(0.01, lambda: rig.loop.log.count > count)
            return abs(rig.world.plant.encoder_rad - rig.loop.servo.arm.angle_rad) / 4.0

        for late_s in (0.0005, 0.001, 0.0015, 0.002):
            rig.world.servo.reply_latency_s = late_s
            age_s()
            rig.world.servo.reply_latency_s = 0.0
            assert statistics.median([age_s() for _ in range(15)]) < 0.0032  # or it would be 4 ms


@SPLIT
@pytest.mark.parametrize(("deaf_s", "gap_ms"), [(0, 0), (0.00005, 0.25), (0.0006, 1)])
def test_a_servo_that_needs_a_gap_between_packets_gets_one(deaf_s, gap_ms, split):
    with lockstep_rig(pole="lifted", link=LinkSettings(servo_deaf_s=deaf_s), split=split) as rig:
        rig.lift_and_balance(0.6)
        health = rig.servo.health().values
        assert health["packet_gap_ms"] == gap_ms
        assert health["replies_lost"] <= 1  # on its way
    assert not rig.world.plant.torque_on


def test_a_servo_that_no_gap_helps_is_refused():
    link = LinkSettings(servo_deaf_s=0.002)
    with pytest.raises(RipError, match="even 1 ms apart"), lockstep_rig(link=link):
        pass


@pytest.mark.parametrize(
    ("deaf_s", "status", "words"),
    [(0, "ok", "back to back"), (0.0003, "ok", "0.5 ms apart"), (0.002, "failed", "misses")],
)
def test_doctor_tries_the_tick_and_leaves_the_servo_as_it_was(deaf_s, status, words):
    servo = ServoSettings(registers={"profile_acceleration": 77, "drive_mode": 8})
    world, bus = servo_bus(servo=servo, link=LinkSettings(servo_deaf_s=deaf_s))
    (check,) = check_tick(bus)
    assert check.status == status
    assert words in check.found
    assert (world.servo.table["profile_acceleration"], world.servo.torque_was_on) == (77, False)


@pytest.mark.parametrize(
    ("sensor", "config"),
    [
        (EbimuSettings(wired=True), ImuConfig(rate_hz=1000)),
        (QuadratureSettings(period_ms=1), ImuConfig(driver="quadrature", counts_per_turn=1024)),
    ],
    ids=["EBIMU", "encoder"],
)
def test_a_sensor_at_1_khz_swings_up_and_steps_a_policy_of_that_rate(sensor, config):
    contract = ["rate_hz=1000", "taps=0,20,40,60", "action_taps=0,20,40,60"]
    with lockstep_rig(rig=Rig(imu=config), contract=contract, imu=sensor) as rig:
        assert rig.imu.period_s == pytest.approx(0.001, rel=0.03)
        assert rig.requests.swing_up().success
        rig.reach(State.BALANCING, 6)
        ticks = rig.loop.log.count
        rig.run(1)
        rig.assert_balancing()
        assert rig.loop.log.count - ticks > 950


def test_a_policy_of_1_khz_names_the_setting_that_it_needs():
    with (
        pytest.raises(RipError, match=r"500 Hz.*imu\.rate_hz"),
        lockstep_rig(contract=["rate_hz=1000"]),
    ):
        pass


def test_other_threads_wait_out_the_time_around_a_frame_but_not_a_silence():
    with lockstep_rig() as rig:
        rig.run(0.05)
        log = rig.loop.log

        def starts_at_ms(age_ms):
            return age_ms + 1000 * log.time_to_slack_s(log.last_time_s + age_ms / 1000, 0.002)

        assert list(map(starts_at_ms, [0.5, 1.5, 2.1, 10])) == pytest.approx([0.5, 2.3, 2.3, 10])
