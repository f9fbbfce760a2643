"""What `./rip` decides before it installs anything. test/installs runs it in full."""

import os
import platform
import re
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from launcher import checks, computer
from launcher.environment import ROOT
from launcher.steps import Steps
from rip_common.errors import RipError


def test_help_needs_only_the_standard_library():
    bare = [sys.executable, "-I", "-S", "-c", "import sys, runpy; sys.path.insert(0, '.'); "]
    bare[-1] += "runpy.run_path('rip')"
    text = subprocess.check_output([*bare, "--help"], cwd=ROOT, text=True)
    assert {"demo", "test", "exec"} <= set(text.split())


def test_a_step_is_done_once_and_again_after_a_change_or_an_interruption(tmp_path):
    pins, attempts = tmp_path / "pins", []

    def work(was_cut_short):
        attempts.append(was_cut_short)
        if len(attempts) == 1:
            raise KeyboardInterrupt

    for text in ("a", "a", "a", "b"):
        pins.write_text(text)
        with suppress(KeyboardInterrupt), closing(Steps(tmp_path, os.environ)) as steps:
            steps.do("install", "Installing", [pins], work)
    assert attempts == [False, True, False]


def test_a_step_that_is_done_does_not_wait_for_anothers_download(tmp_path, capsys):
    with closing(Steps(tmp_path, os.environ)) as downloading:
        downloading.do("robot", "Installing", [], lambda _: None)  # and it keeps the lock
        with closing(Steps(tmp_path, os.environ)) as steps:
            steps.do("robot", "Installing", [], pytest.fail)
    assert "Waiting" not in capsys.readouterr().err


def test_a_failed_step_shows_its_output(tmp_path, capsys):
    with closing(Steps(tmp_path, os.environ)) as steps, pytest.raises(RipError, match="Try this"):
        steps.run(["sh", "-c", "echo no route >&2; exit 1"], "Try this.")
    assert "no route" in capsys.readouterr().err


def test_where_there_are_no_wheels_it_says_to_install_ros(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(RipError, match=r"aarch64.*Install ROS 2 Jazzy"):
        computer.require_ros_wheels()


def test_a_missing_compiler_is_named_before_anything_is_made(tmp_path):
    for name in ("launcher", "src"):
        subprocess.run(["cp", "-r", ROOT / name, ROOT / "rip", tmp_path], check=True)
    done = subprocess.run(
        [os.path.realpath(sys.executable), tmp_path / "rip", "demo"],
        env={"PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert re.fullmatch(r"error: .*(C\+\+ compiler.*build-essential|ROS wheels).*\n", done.stderr)
    assert not list(tmp_path.glob(".rip/*/venv"))


def test_a_sourced_jazzy_is_used_only_by_its_own_python(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert not computer.has_sourced_jazzy()
    (tmp_path / "lib/python3.9/site-packages/rclpy").mkdir(parents=True)
    with pytest.raises(RipError, match=r"python3\.9 \./rip"):
        computer.has_sourced_jazzy()
    (tmp_path / "lib/python3.9").rename(tmp_path / f"lib/python{computer.PYTHON_VERSION}")
    assert computer.has_sourced_jazzy()


def test_another_sourced_distribution_is_kept_off_the_search_paths():
    variables = {
        "ROS_DISTRO": "humble",
        "AMENT_PREFIX_PATH": "/opt/ros/humble",
        "PYTHONPATH": "/opt/ros/humble/lib/python3.10/site-packages:/mine",
    }
    computer.forget_other_ros(variables)
    assert variables == {"AMENT_PREFIX_PATH": "", "PYTHONPATH": "/mine"}


@pytest.mark.parametrize(
    ("counts", "failed_checks", "code"),
    [
        ('tests="3" skipped="1"', [], 0),
        ('tests="3" skipped="1"', ["mypy"], 1),
        ('tests="3" errors="1"', [], 1),
        ('tests="1" skipped="1"', [], 1),
    ],
)
def test_any_failure_or_no_test_at_all_fails_the_run(tmp_path, counts, failed_checks, code):
    results = tmp_path / "pytest.xml"
    results.write_text(f"<testsuites><testsuite {counts}/></testsuites>")
    assert checks.conclude(failed_checks, [results]) == code


@pytest.mark.parametrize(
    "pins", sorted(ROOT.glob("requirements/**/*.txt")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_every_package_is_pinned_by_hash_and_no_registry_is_named(pins):
    text = pins.read_text()
    assert "://" not in text
    for line in text.replace("\\\n", "").splitlines():
        assert line.startswith(("#", "-r system/")) or ("==" in line and "--hash=" in line)
