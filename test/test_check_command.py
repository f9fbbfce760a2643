"""rip check, as users call it."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from policy_samples import RSL_RL, linear, rsl_rl_trained_with, save_bare
from rip_bringup.assets import SHIPPED_POLICY
from rip_cli.commands import check as command
from rip_common.errors import RipError
from rip_common.mechanics import REFERENCE_MECHANICS
from rip_common.urdf_writer import to_urdf
from rip_lab.check import assessment
from rip_policy.model import load_policy


@pytest.fixture
def check(capsys, monkeypatch):
    def run(*words, margins=False):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        with monkeypatch.context() as patch:
            if not margins:
                patch.setattr(assessment, "_SIMULATED_S_PER_FIGURE", math.inf)
            status = command.run(parser.parse_args(map(str, words)))
        output = capsys.readouterr().out
        return status, json.loads(output) if "--json" in words else output

    return run


@pytest.mark.slow
def test_a_mismatch_fails_and_the_file_written_for_it_passes(check, tmp_path):
    given = save_bare(rsl_rl_trained_with(layout="term_major"), tmp_path / "given.onnx")
    status, text = check(given, "--out", tmp_path / "fixed.onnx")
    assert status == 1
    assert "--contract layout=term_major" in text
    assert "CHANGED for term-major history" in text

    status, result = check(tmp_path / "fixed.onnx", "--json", margins=True)
    assert status == 0
    assert (result["balances"], result["hand"], result["recorded_pairs"]) == (True, "reference", 8)
    assert min(result["recovery_rad"], result["delay_margin_s"], result["drift_rad_s"]) > 0


def test_the_urdf_sets_the_handedness_and_the_mechanics(check, tmp_path):
    urdf = tmp_path / "rig.urdf"
    urdf.write_text(to_urdf(replace(REFERENCE_MECHANICS, handedness="mirrored", arm_length_m=0.16)))
    status, result = check(RSL_RL, "--urdf", urdf, "--json")
    assert status == 1
    assert (result["rig_hand"], result["mismatch"]["name"]) == ("mirrored", "the other hand")
    assert result["rig"] == f"{urdf}, from its URDF"
    assert result["coupling"] == pytest.approx(0.06 * 0.14 * 0.16 / 0.0016)


def test_it_simulates_the_reference_rig_until_setup_has_measured_another(check, tmp_path):
    rig = tmp_path / "rig.yaml"
    rig.write_text("calibrated: true\n")
    text = check("--rig", rig)[1]
    assert "the reference rig" in text and "your rig" not in text
    assert "7.177 rad/s, coupling 0.787, 1.80e-03 kg·m² at the servo" in text

    rig.write_text("calibrated: true\nmeasured: {natural_frequency_rad_s: 8, coupling: 0.9}\n")
    result = check("--rig", rig, "--json")[1]
    assert result["rig"] == "your rig, as measured by setup"
    assert (result["natural_frequency"], result["coupling"]) == pytest.approx((8, 0.9))


@pytest.mark.slow
def test_a_slower_servo_recovers_from_less(check, tmp_path):
    rig = tmp_path / "rig.yaml"
    rig.write_text("motor: {model: XM430-W350}\n")
    result = check("--rig", rig, "--json", margins=True)[1]
    assert math.degrees(result["recovery_rad"]) == pytest.approx(19, abs=1)


def test_a_policy_that_nothing_helps_keeps_its_contract_and_replaces_nothing(check, tmp_path):
    given, out = save_bare(linear({0: 0.1}), tmp_path / "bad.onnx"), tmp_path / "good.onnx"
    shutil.copy(SHIPPED_POLICY, out)
    status, text = check(given, "--contract", "rate_hz=250", "--out", out)
    assert status == 1
    assert "none of the usual ones" in text and f"{out} is unchanged" in text
    assert out.read_bytes() == SHIPPED_POLICY.read_bytes()
    stored = load_policy(tmp_path / "good.failed.onnx").contract
    assert stored.model_dump(exclude_defaults=True) == {"rate_hz": 250}


def test_a_policy_that_balances_replaces_another_and_keeps_it(check, tmp_path):
    out, kept = tmp_path / "good.onnx", tmp_path / "good.original.onnx"
    shutil.copy(SHIPPED_POLICY, out)
    status, result = check(RSL_RL, "--out", out, "--json")
    assert (status, result["out"], result["kept"]) == (0, str(out), str(kept))
    assert kept.read_bytes() == SHIPPED_POLICY.read_bytes() != out.read_bytes()


@pytest.mark.parametrize(("flags", "words"), [([], "not an ONNX file"), (["--out"], "overwrite")])
def test_bad_input_is_refused_and_loses_nothing(flags, words, check, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(RipError, match=words):
        check(*([RSL_RL] if flags else []), *flags, notes)
    assert notes.read_text() == "mine"


def test_a_refusal_is_one_line(tmp_path):
    words = [sys.executable, "-m", "rip_cli", "check", tmp_path / "missing.onnx"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.slow
def test_with_no_policy_it_checks_the_shipped_one_and_a_closed_pipe_is_no_crash():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "rip_cli", "check"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "Simulating...\n")


LAW = "26.3 * s.pole_rad + 3.65 * s.pole_rate_rad_s + 0.85 * s.arm_rad + 2.0 * s.arm_rate_rad_s"


def controller(folder, text):
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


def test_a_controller_is_given_the_rig_and_has_no_file_to_write(check, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text("name: mine")
    path = controller(
        tmp_path, f"def prepare(rig):\n    assert rig.name == 'mine'\ncontrol = lambda s: {LAW}"
    )
    status, result = check(path, "--rig", rig, "--json")
    assert (status, result["signature"], result["swings_up"]) == (0, None, None)
    with pytest.raises(RipError, match="Leave --out off"):
        check(path, "--out", tmp_path / "mine.onnx")


def test_a_controller_that_fails_later_has_its_line_named(check, tmp_path):
    text = f"def control(s):\n    assert s.time_s < 0.5\n    return {LAW}"
    status, text = check(controller(tmp_path, text))
    assert status == 1
    assert text.endswith("It does not balance: mine.py, line 2: AssertionError. Correct it.\n")


def test_a_policy_that_says_it_swings_up_is_started_from_hanging(check, tmp_path):
    law = "290 * s.pole_rad + 29 * s.pole_rate_rad_s + 3 * s.arm_rad + 4 * s.arm_rate_rad_s"
    contract = "CONTRACT = dict(action='acceleration', rate_hz=50, swings_up=True)"
    path = controller(tmp_path, f"{contract}\ncontrol = lambda s: ({law}) * (abs(s.pole_rad) < 1)")
    status, result = check(path, "--json")
    assert (status, result["balances"], result["swings_up"]) == (1, True, False)


def test_when_our_own_policy_falls_the_advice_is_to_identify_and_train(check, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text(
        "measured: {natural_frequency_rad_s: 13, coupling: 4}"
    )
    assert check("--rig", rig, "--out", tmp_path / "short.onnx")[0] == 0
    status, text = check(tmp_path / "short.onnx")  # on the reference rig
    assert status == 1
    assert "rip identify" in text and "rip train" in text and "normaliser" not in text


def test_when_a_flag_makes_our_own_policy_fall_the_rig_is_not_blamed(check):
    status, text = check("--contract", "rate_hz=50")
    assert status == 1
    assert "with your --contract flags" in text and "another rig" not in text
    assert check("--contract", "rate_hz=50", "--contract", "taps=0,1,2,3")[0] == 0


def test_a_controller_faster_than_the_imu_is_told_that_run_will_refuse_it(check, tmp_path):
    controller, rig = tmp_path / "fast.py", tmp_path / "rig.yaml"
    controller.write_text(
        "CONTRACT = {'rate_hz': 1000}\n"
        "control = lambda s: sum(k * x for k, x in zip((26.3, 3.65, 0.85, 2.0), s))"
    )
    rig.write_text("imu: {rate_hz: 1000}")
    assert "rip run will refuse it while the IMU sends at 500 Hz" in check(controller)[1]
    assert "refuse" not in check(controller, "--rig", rig)[1]


def test_a_reading_that_does_not_exist_is_answered_with_those_that_do(check, tmp_path):
    (tmp_path / "mine.py").write_text("control = lambda s: s.theta")
    with pytest.raises(RipError, match="line 1: there is no reading 'theta', only pole_rad, "):
        check(tmp_path / "mine.py")


def test_a_flag_of_another_command_is_answered_with_this_one_s_usage():
    words = [sys.executable, "-m", "rip_cli", "check", "--policy", "mine.py"]
    asked = subprocess.run(words, capture_output=True, text=True)
    assert asked.returncode == 2 and asked.stderr.startswith("usage: rip check")
