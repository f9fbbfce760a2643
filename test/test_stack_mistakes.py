"""`rip run` given something wrong."""

import pytest

from live_stack import Command, mock_devices
from policy_samples import linear, save_bare
from rip_sim.world import EbimuSettings, ServoSettings
from running_stack import LAYOUTS

pytestmark = pytest.mark.realtime


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("no ports", "--imu-port"),
        ("missing port", "does not exist"),
        ("swapped", "swapped"),
        ("swapped, split", "swapped"),
        ("wrong baud", "57600"),
        ("slow link, split", "rip doctor"),
        ("unloadable policy", "ONNX"),
        ("wrong width, split", "27"),
        ("misspelt setting", "Did you mean 'motor.baud'"),
    ],
)
def test_a_mistake_gets_one_line_and_no_motion(tmp_path, mistake, words):
    servo = ServoSettings(
        factory=mistake == "wrong baud", reply_latency_s=0.016 * ("slow" in mistake)
    )
    (tmp_path / "rig.yaml").write_text("motor:\n  buad: 57600\n")
    with mock_devices(tmp_path, pole="lifted", servo=servo) as live:
        swapped = ["--imu-port", tmp_path / "motor", "--motor-port", tmp_path / "imu"]
        flags = {
            "no ports": [],
            "missing port": [*live.ports, "--imu-port", tmp_path / "none"],
            "swapped": swapped,
            "unloadable policy": [*live.ports, "--policy", tmp_path / "rig.yaml"],
            "wrong width": [
                *live.ports,
                "--policy",
                save_bare(linear({}, width=27), tmp_path / "p.onnx"),
            ],
            "misspelt setting": [*live.ports, "--rig", tmp_path / "rig.yaml"],
        }.get(mistake.partition(",")[0], live.ports)
        with Command(
            "run",
            "--no-view",
            "--assume-reference",
            "--json",
            *flags,
            *["--split"] * ("split" in mistake),
        ) as run:
            assert run.finish() == 2
    (error,) = [line for line in run.lines if line.startswith("error: ")]
    assert words in error
    assert run.summary == {"error": error.removeprefix("error: ").strip()}
    assert not live.world.servo.torque_was_on


@LAYOUTS
def test_a_rig_that_was_never_set_up_is_neither_driven_nor_changed(tmp_path, layout):
    servo = ServoSettings(factory=True, registers={"baud_rate": 5})
    imu = EbimuSettings(factory=True, fixed_to="table")
    with (
        mock_devices(tmp_path, imu=imu, servo=servo) as live,
        Command("run", "--no-view", "--swing-up", *live.ports, *layout) as run,
    ):
        assert run.finish() == 2
    (error,) = run.lines
    assert "Pass --rig FILE" in error and "setup --rig" in error
    world = live.world
    assert not (world.servo.torque_was_on or world.servo.eeprom_writes or world.imu.console.writes)


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 2)])
def test_at_a_terminal_that_is_a_question(tmp_path, answer, code):
    with (
        mock_devices(tmp_path) as live,
        Command("run", "--no-view", "--seconds", 0.2, *live.ports, typed=f"{answer}\n") as run,
    ):
        assert run.finish() == code
    assert "never set up" in run.log
    assert ("Waiting" in run.log) == bool(answer)
