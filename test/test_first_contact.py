"""`rip first-contact` against the mock: what it measures, what it asks and what it keeps."""

import getpass
import json
import math
import signal
import socket
import subprocess
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from live_stack import RIP, mock_devices
from rip_cli.first_contact import by_hand
from rip_cli.first_contact.record import Record, StepRecord, anonymous
from rip_cli.first_contact.session import Session
from rip_cli.first_contact.steps import STEPS, run_steps
from rip_common.rig import Rig
from rip_common.servo_model import ServoModel
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.quadrature.device import QuadratureSettings
from rip_sim.world import EbimuSettings, LinkSettings, ServoSettings, World, WorldSettings

SET_UP = Rig(calibrated=True)
MOTIONS = [name for name, step in STEPS.items() if step.moves]


class ScriptedOwner:
    """Does what it is told, and notes any torque in a step that it has not agreed to."""

    def __init__(self, world, *, says_yes=True, has_hands=True, stops_when=lambda: False):
        self.is_present, self._has_agreed, self._moved_unasked = True, False, False
        self._world, self._says_yes, self._stops_when = world, says_yes, stops_when
        self._deeds = has_hands and {
            "Lift the pole": world.lift,
            "Now lower it": world.hang,
            "Switch the sensor off": lambda: self._switch_imu(on=False),
            "Unplug the sensor": lambda: world.inject("imu-unplugged", math.inf),
            "Switch the servo's supply off": lambda: world.inject("brown-out", math.inf),
            "Switch it on": lambda: self._switch_imu(on=True),
            "Plug it in": world.clear_faults,
        }

    @property
    def moved_unasked(self):
        return self._moved_unasked or (self._world.servo.torque_was_on and not self._has_agreed)

    def _switch_imu(self, *, on):
        self._world.clear_faults()
        if isinstance(self._world.settings.imu, EbimuSettings):
            self._world.imu.console.switched_on = on

    def tell(self, text):
        if text.startswith("\nStep"):
            self._moved_unasked = self.moved_unasked
            self._world.servo.firmware.torque_was_on = self._has_agreed = False
        for words, deed in (self._deeds or {}).items():
            if text.startswith(words):
                deed()

    def agrees(self, notice):
        self._moved_unasked, self._has_agreed = self.moved_unasked, self._says_yes
        return self._says_yes

    def watching(self):
        return nullcontext(self._stops_when)


def run(folder, world, rig=SET_UP, only=STEPS, owner=None):
    record = Record(folder / "contact.json", {name: StepRecord() for name in only}, True, [])
    owner = owner or ScriptedOwner(world)
    run_steps(
        Session(LockstepHost(world), on_lockstep_ports(rig), folder / "rig.yaml", owner), record
    )
    assert not (owner.moved_unasked or world.plant.torque_on)
    return saved(folder)


def saved(folder):
    return json.loads((folder / "contact.json").read_text())["steps"]


def measured(step):
    assert step["status"] == "done", step["note"]
    return {name: figure["measured"] for name, figure in step["figures"].items()}


@pytest.mark.slow
def test_a_mock_with_other_values_gives_those_values(tmp_path):
    imu = EbimuSettings(
        factory=True,
        delay_s=0.006,
        gyro_bias_rad_s=-0.02,
        gyro_noise_rad_s=0.01,
        angle_noise_rad=0.001,
        gyro_scale=1.02,
        fusion_time_s=5.0,
        protection="none",
    )
    link = LinkSettings(
        sensor_clock_error=0.004,
        radio_burst_chance=0.008,
        radio_burst_goes_on=0.3,
        servo_deaf_s=0.0001,
    )
    servo = ServoSettings(factory=True, boot_s=0.6, voltage_v=11.5)
    world = World(
        WorldSettings(servo_model=ServoModel(lag_s=0.06), imu=imu, servo=servo, link=link)
    )
    steps = {name: measured(step) for name, step in run(tmp_path, world, Rig()).items()}

    assert steps["setup"]["servo_baud"] == 57600
    assert "sor:16" in steps["setup"]["imu_output"]
    assert steps["doctor"]["servo voltage"].startswith("ok: 11.")
    rest = steps["rest"]
    assert rest["sensor_clock_error"] == pytest.approx(0.004, abs=1e-4)
    assert rest["loss_burst_chance"] == pytest.approx(0.008, rel=0.4)
    assert rest["loss_burst_goes_on"] == pytest.approx(0.3, abs=0.17)
    assert rest["gyro_bias_rad_s"] == pytest.approx(-0.02, abs=0.001)
    assert rest["gyro_noise_rad_s"] == pytest.approx(0.01, rel=0.1)
    assert rest["angle_noise_rad"] == pytest.approx(0.001, rel=0.1)
    assert rest["servo_packet_gap_ms"] == 0.25
    assert steps["registers"]["boot_s"] == pytest.approx(0.6, abs=0.03)
    assert steps["upright"]["upright_reads_rad"] == pytest.approx(0, abs=0.1)
    assert steps["sensor-off"]["fault"] == "sensor_silent"
    assert steps["sensor-off"]["receiver_answers_to"]
    assert steps["servo-off"]["comes_back_by_itself"]
    assert steps["watchdog"]["watchdog_stops_the_arm"]
    assert steps["attitude"]["gentle_attitude_pull_per_s"] == pytest.approx(1 / 5, rel=0.2)
    assert steps["attitude"]["gyro_scale"] == pytest.approx(1.02, abs=0.008)
    assert steps["identify"]["servo_lag_s"] == pytest.approx(0.06, rel=0.1)
    assert steps["identify"]["imu_delay_s"] == pytest.approx(0.006, abs=0.003)


@pytest.mark.slow
def test_an_encoder_and_another_servo_behave_as_the_file_says_is_assumed(tmp_path):
    rig = SET_UP.with_servo("XL430-W250").with_encoder(2048).model_copy(update={"calibrated": True})
    board = QuadratureSettings(counts_per_turn=2048, boot_ms=1200)
    world = World(WorldSettings.for_rig(rig, imu=board))
    steps = run(tmp_path, world, rig, [name for name in STEPS if name != "identify"])
    assert steps.pop("attitude")["status"] == "skipped"
    values = {name: measured(step) for name, step in steps.items()}
    assert values["setup"]["servo_model"] == "XL430-W250"
    assert values["rest"]["board_boot_s"] == pytest.approx(1.2, abs=0.02)
    assert values["upright"]["upright_reads_rad"] == pytest.approx(math.radians(1.5), abs=0.01)
    assert values["sensor-off"]["fault"] == "sensor_unplugged"
    for name, figure in (steps["registers"]["figures"] | steps["watchdog"]["figures"]).items():
        assert figure["measured"] == pytest.approx(figure["assumed"], abs=0.03), name


@pytest.mark.slow
def test_protection_against_acceleration_shows_in_the_brisk_rocking(tmp_path):
    imu = EbimuSettings(fusion_time_s=0.5, height_m=0.2)
    values = measured(run(tmp_path, World(WorldSettings(imu=imu)), only=["attitude"])["attitude"])
    assert values["gentle_attitude_pull_per_s"] == pytest.approx(2, rel=0.4)
    assert values["brisk_attitude_pull_per_s"] == pytest.approx(0, abs=0.3)


def test_a_watchdog_that_does_not_work_is_found_and_nothing_more_moves(tmp_path, monkeypatch):
    world = World()
    monkeypatch.setattr("rip_sim.dynamixel.firmware._WATCHDOG_UNIT_S", 100.0)
    steps = run(tmp_path, world, only=MOTIONS)
    assert steps["watchdog"]["figures"]["watchdog_stops_the_arm"]["measured"] is False
    assert [step["status"] for step in steps.values()] == ["failed", "skipped", "skipped"]
    assert abs(world.plant.arm_rad) < math.radians(10)


def test_a_sensor_that_never_falls_silent_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(by_hand, "PATIENCE_S", 0.5)
    world = World()
    steps = run(tmp_path, world, only=["sensor-off"], owner=ScriptedOwner(world, has_hands=False))
    assert steps["sensor-off"]["status"] == "failed"
    assert "do not balance" in steps["sensor-off"]["note"]


@pytest.mark.parametrize(
    ("rig", "only"), [(Rig(), STEPS), (SET_UP, MOTIONS)], ids=["new", "set up"]
)
def test_told_no_it_changes_and_moves_nothing(tmp_path, rig, only):
    is_new = not rig.calibrated
    settings = WorldSettings(imu=EbimuSettings(factory=is_new), servo=ServoSettings(factory=is_new))
    world = World(settings)
    steps = run(tmp_path, world, rig, only, ScriptedOwner(world, says_yes=False))
    assert {step["status"] for name, step in steps.items() if name != "doctor"} == {"skipped"}
    assert not (world.servo.eeprom_writes or world.imu.console.writes)
    assert not (tmp_path / "rig.yaml").exists()


@pytest.mark.parametrize("motion", MOTIONS)
def test_a_stop_ends_the_motion_and_keeps_what_was_measured(tmp_path, motion):
    world = World()
    owner = ScriptedOwner(world, stops_when=lambda: world.servo.torque_was_on)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, world, only=["registers", motion, "doctor"], owner=owner)
    steps = saved(tmp_path)
    assert [step["status"] for step in steps.values()] == ["done", "interrupted", "not run"]
    assert "boot_s" in steps["registers"]["figures"]
    assert not world.plant.torque_on


def test_messages_lose_paths_and_names(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "bench-7.example.org")
    text = (
        f"Ada on bench-7 opened /dev/serial/by-id/usb-FTDI_FT1234, {Path.home()}/a/b.yaml and "
        "my rigs/port: the adapter gives 2 rad/s."
    )
    assert anonymous(text, ["my rigs/port"]) == (
        "NAME on NAME opened PATH, PATH and PATH: the adapter gives 2 rad/s."
    )


@pytest.mark.realtime
def test_the_command_asks_first_and_ctrl_c_leaves_a_file_with_nothing_private(tmp_path):
    out, rig = tmp_path / "contact.json", tmp_path / "rig.yaml"
    rig.write_text("calibrated: true\nname: a secret\n")
    with mock_devices(tmp_path) as live:
        command = [*RIP, "first-contact", "--rig", rig, *live.ports, "--out", out]
        command += ["--only", "setup", "attitude"]
        unasked = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert (unasked.returncode, "--yes" in unasked.stderr, out.exists()) == (2, True, False)
        with subprocess.Popen([*command, "--yes"], stdin=subprocess.DEVNULL) as process:
            while not live.world.servo.torque_was_on and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
        assert process.returncode == 130
        assert not live.world.plant.torque_on
        other = tmp_path / "other.json"
        command += ["--only", "setup", "--out", other, "--yes", "--json"]
        printed = subprocess.check_output(command, stdin=subprocess.DEVNULL)
        assert json.loads(printed) == {"out": str(other), "failed": []}
    text = out.read_text()
    content = json.loads(text)
    assert (content["version"], content["on_stand_ins"]) == (1, True)
    assert [step["status"] for step in content["steps"].values()] == ["done", "interrupted"]
    assert not any(private in text for private in (tmp_path.name, "secret", "/dev/"))
