"""rip identify, as users call it."""

import contextlib
import functools
import io
import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest

from identify_samples import balancing, probe
from live_stack import RIP, Command, mock_devices, wait_until
from recorded_runs import identified_reference_rig
from rip_cli.identification import Measurement, fit_and_save
from rip_cli.main import build_parser
from rip_common.errors import RipError
from rip_common.identified import Identified
from rip_common.linear_model import linearize
from rip_common.rig import Rig
from rip_common.rig_file import load_rig
from rip_common.urdf import read_urdf
from rip_sim.world import NO_FLAWS, World, WorldSettings
from rip_telemetry.recording import RunInfo, write_recording

RIG_TEXT = "name: bench <b>  # the one by the window\n"
FITS = {}
MIRRORED = replace(Rig().mechanics(), handedness="mirrored", arm_length_m=0.1)


def identify(*arguments):
    """In this process, which has the fit compiled already."""
    parsed = build_parser()[0].parse_args(["identify", *map(str, arguments)])
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert parsed.run(parsed) == 0
    return output.getvalue()


@pytest.fixture(autouse=True)
def _keep_signal_handlers():
    handler = signal.getsignal(signal.SIGCONT)
    yield
    signal.signal(signal.SIGCONT, handler)


@pytest.fixture
def _fit_once(monkeypatch):
    """For tests of what is done with a fit."""
    module = pytest.importorskip("rip_lab.identification.rig_fit")
    fit_rig = module.fit_rig

    def remembered(ticks, _, **options):
        key = ticks["arm_rad"].tobytes()
        return FITS.get(key) or FITS.setdefault(key, fit_rig(ticks, Rig(), **options))

    monkeypatch.setattr(module, "fit_rig", remembered)


@functools.cache
def mirrored_probe():
    return probe(World(WorldSettings(MIRRORED)))


def recorded(folder, ticks, rig_yaml="", **info):
    write_recording(folder / "run", ticks, [], RunInfo(rig_yaml, **info))
    return folder / "run"


@pytest.fixture
def rig_path(tmp_path):
    (tmp_path / "rig.yaml").write_text(RIG_TEXT)
    return tmp_path / "rig.yaml"


def test_a_log_gives_plain_numbers(tmp_path):
    time_s = np.arange(0, 15, 0.01)
    rows = np.column_stack([time_s, 0.1 * np.exp(-0.1 * time_s) * np.cos(6 * time_s)])
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="t,angle")
    result = json.loads(identify(tmp_path / "log.csv", "--json"))
    assert result["natural_frequency"] == pytest.approx(6, 0.001)
    assert result["viscous_friction"] == pytest.approx(0.2, 0.02)
    low, high = result["intervals"]["natural_frequency"]
    assert low <= result["natural_frequency"] <= high


def test_flags_say_what_a_log_cannot(tmp_path):
    time_s = np.arange(0, 15, 0.01)
    counts = np.round(200 * np.exp(-0.1 * time_s) * np.cos(6 * time_s))
    np.savetxt(tmp_path / "log.txt", np.column_stack([counts, counts / 2]), "%d")
    flags = ["--rate", 200, "--counts-per-turn", 20_000, "--angle-column", 1, "--json"]
    result = json.loads(identify(tmp_path / "log.txt", *flags, "--arm-column", "none"))
    assert result["natural_frequency"] == pytest.approx(12, 0.002)
    with pytest.raises(RipError, match="cannot be told"):
        identify(tmp_path / "log.txt", *flags, "--arm-column", 2)


@pytest.mark.slow
@pytest.mark.usefixtures("_fit_once")
def test_a_recording_of_a_mirrored_rig_updates_the_rig_file(rig_path, tmp_path, caplog):
    out, run = tmp_path / "out", recorded(tmp_path, mirrored_probe())
    result = json.loads(identify(run, "--rig", rig_path, "--out", out, "--json"))

    rig = load_rig(rig_path)
    assert rig_path.read_text().startswith(RIG_TEXT)
    assert rig.motor.direction == -Rig().motor.direction
    assert rig.identified.coupling.value == result["coupling"]
    assert result["held_out"]["pole_explained"] > 0.99
    exported = read_urdf(out / "model.urdf")
    assert exported.coupling == pytest.approx(MIRRORED.coupling, 0.01)  # the base's tilt is unknown
    assert exported.natural_frequency_rad_s == pytest.approx(result["natural_frequency"], 1e-4)
    low_s, high_s = json.loads((out / "ranges.json").read_text())["ranges"]["loop_lag_s"]
    assert low_s < result["servo_lag"] < high_s
    linear = result["linear_model"]
    assert linear["states"][:2] == ["pole_rad", "pole_rate_rad_s"]
    assert linear["continuous"]["A"][1][0] == pytest.approx(result["natural_frequency"] ** 2)
    true = linearize(Rig(measured={"coupling": MIRRORED.coupling}), period_s=0.002)
    np.testing.assert_allclose(linear["discrete"]["B"], true.B, rtol=0.1)
    page = (out / "report.html").read_text()
    assert "Linear model: x[k+1]" in page
    assert "Identification of bench &lt;b&gt;" in page
    assert "rig is mirrored" in caplog.text
    assert "rig is mirrored" in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "info", "message"),
    [
        ("", {"use_mock_hardware": True}, "recording of the simulator"),
        ("motor: {port: /dev/ttyUSB0}", {"rig_yaml": "motor: {port: /tmp/m}"}, "of the simulator"),
        ("", {"rig_yaml": "name: other"}, "another rig: its name was 'other'"),
        ("calibrated: true", {"rig_yaml": "motor: {model: XM430-W350}"}, "another rig"),
        (
            "calibrated: true",
            {"rig_yaml": "{calibrated: true, imu: {hinge_axis: [1, 0, 0]}}"},
            "mounted",
        ),
    ],
)
def test_a_recording_of_something_else_is_not_saved(rig_path, tmp_path, own, info, message):
    rig_path.write_text(RIG_TEXT + own)
    with pytest.raises(RipError, match=message):
        identify(recorded(tmp_path, mirrored_probe()[:100], **info), "--rig", rig_path)
    assert rig_path.read_text() == RIG_TEXT + own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("own", "ticks", "message"),
    [
        (
            identified_reference_rig,
            lambda: balancing(20, 4, flaws=NO_FLAWS),
            "its values are settled",
        ),
        (lambda: "measured: {natural_frequency_rad_s: 11}", mirrored_probe, "of another rig"),
    ],
)
@pytest.mark.usefixtures("_fit_once")
def test_a_rough_or_contrary_fit_replaces_nothing(rig_path, tmp_path, caplog, own, ticks, message):
    rig_path.write_text(own())
    identify(recorded(tmp_path, ticks()), "--rig", rig_path)
    assert message in caplog.text
    assert rig_path.read_text() == own()


@pytest.mark.slow
@pytest.mark.usefixtures("_fit_once")
def test_a_recording_that_settles_nothing_is_not_saved(rig_path, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(Identified, "settled_values", {})
    identify(recorded(tmp_path, mirrored_probe()), "--rig", rig_path)
    assert "settles no value" in caplog.text and "rip train" not in caplog.text
    assert rig_path.read_text() == RIG_TEXT


@pytest.mark.slow
@pytest.mark.parametrize(("port", "is_saved"), [("/tmp/mock/motor", True), ("/dev/ttyUSB0", False)])
@pytest.mark.usefixtures("_fit_once")
def test_practice_on_the_mock_is_saved_only_for_the_mock(rig_path, port, is_saved):
    rig_path.write_text(f"motor: {{port: {port}}}")
    rig = load_rig(rig_path).with_ports("/tmp/mock/imu", "/tmp/mock/motor")
    measurement = Measurement(mirrored_probe(), rig, rig, is_live=True)
    assert fit_and_save(measurement, rig_path, None, residual=False)[1] == is_saved
    assert bool(load_rig(rig_path).identified) == is_saved


@pytest.mark.realtime
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGCONT])
def test_an_interrupted_probe_leaves_torque_off_and_the_rig_file_alone(rig_path, tmp_path, number):
    pytest.importorskip("jax")
    with (
        mock_devices(tmp_path) as live,
        Command(
            "identify", "--rig", rig_path, "--yes", "--assume-reference", *live.ports
        ) as command,
    ):
        wait_until(lambda: live.world.plant.torque_on, lambda: command.log)
        command.process.send_signal(number)
        assert command.process.wait(20) != 0
        wait_until(lambda: "rig file is unchanged" in command.log, lambda: command.log)
        assert not live.world.plant.torque_on
    assert rig_path.read_text() == RIG_TEXT


@pytest.mark.realtime
@pytest.mark.parametrize("event", ["no", "early space", "suspension"])
def test_nothing_moves_or_changes_without_a_standing_yes(rig_path, tmp_path, event):
    pytest.importorskip("jax")
    keyboard, terminal = os.openpty()
    flags = ["--yes", "--assume-reference"] * (event == "early space")
    program = ["setsid", "--ctty", *RIP]
    os.write(keyboard, b" " * (event == "early space"))
    with (
        mock_devices(tmp_path) as live,
        Command(
            "identify", "--rig", rig_path, *flags, *live.ports, program=program, stdin=terminal
        ) as command,
    ):
        wait_until(lambda: "keep clear" in command.log, lambda: command.log)
        assert "reference mounting is assumed" in command.log
        if event == "suspension":
            command.process.send_signal(signal.SIGSTOP)
            os.write(keyboard, b"y\n")
            command.process.send_signal(signal.SIGCONT)
        elif event == "no":
            os.write(keyboard, b"\n")
        assert command.finish() != 0
        assert not (live.world.servo.torque_was_on or live.world.servo.eeprom_writes)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rig", "RIG", "--imu-port", "a", "--motor-port", "b"], "pass --yes"),
        (["--rig", "RIG", "--imu-port", "a", "--motor-port", "b", "--yes"], "never set up"),
        (["--rig", "RIG", "--yes"], "names no ports"),
        ([__file__, "--rig", "RIG"], "--rig does not apply"),
        (["recordnig", "--rig", "RIG"], "recordnig does not exist"),
        (["--rig", "RIG", "--rate", "100"], "--rate does not apply"),
    ],
)
def test_mistakes_get_one_line(rig_path, words, message):
    with pytest.raises(RipError, match=message) as refusal:
        identify(*(rig_path if word == "RIG" else word for word in words))
    assert "\n" not in str(refusal.value)
