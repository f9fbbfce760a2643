"""Each way of installing, outside the checkout, ends with the demo balancing.

These download packages and take minutes: `./rip test --installs`.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from live_stack import mock_devices
from rip_common.extras import EXTRAS

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
PYTHON = os.path.realpath(sys.executable)
DEMO = ("demo", "--seconds", "6", "--json")
SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH")

pytestmark = pytest.mark.timeout(1200)


def variables(*, path=(), **changes):
    """A user's shell, which knows nothing of this checkout or its environment."""
    unknown = {*SEARCH_PATHS, "_ROS_WHEELS_BOOTSTRAP_COMPLETE", "FASTRTPS_DEFAULT_PROFILES_FILE"}
    kept = {name: value for name, value in os.environ.items() if name not in unknown}
    folders = [each for each in os.get_exec_path() if not Path(each).is_relative_to(ROOT)]
    kept.pop("ROS_DISTRO", None)
    kept["PATH"] = os.pathsep.join(map(str, [*path, *folders]))
    return kept | {name: str(value) for name, value in changes.items()}


def run(*command, cwd, env=None, code=0):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=env or variables(), text=True, capture_output=True
    )
    assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def assert_balances(*rip, cwd, env=None):
    summary = json.loads(run(*rip, *DEMO, cwd=cwd, env=env).stdout)
    assert (summary["state"], summary["fell"]) == ("balancing", False)


def assert_a_robot_balances_with_no_extra(rip, python, *, cwd):
    """The devices are of this interpreter, which has the simulator."""
    with mock_devices(cwd) as live:
        words = ("run", "--assume-reference", "--swing-up", *live.ports, *DEMO[1:])
        summary = json.loads(run(*rip, *words, cwd=cwd).stdout)
    assert (summary["state"], summary["fell"]) == ("balancing", False)
    modules = [module for extra in EXTRAS.values() for module in extra.modules]
    look = f"import importlib.util as u; print(*filter(u.find_spec, {modules}))"
    assert not run(python, "-c", look, cwd=cwd).stdout.strip()


def make_venv(folder):
    run(PYTHON, "-m", "venv", folder, cwd=folder.parent)
    return folder / "bin"


def install_pins(*options, cwd):
    run(UV, "pip", "install", "--require-hashes", "--no-deps", *options, cwd=cwd)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as it would be committed."""
    copy = tmp_path_factory.mktemp("repository")
    listing = ("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in filter(None, run(*listing, cwd=ROOT).stdout.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    identity = ("-c", "user.name=test", "-c", "user.email=test@rip.example")
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Copy"]):
        run("git", *words, cwd=copy)
    return copy


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # about a gigabyte


def test_a_wheel_in_a_fresh_environment(repository, folder):
    programs = make_venv(folder / "venv")
    run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository, cwd=folder)
    run(programs / "pip", "install", *folder.glob("rip-*.whl"), cwd=folder)
    assert_a_robot_balances_with_no_extra([programs / "rip"], programs / "python", cwd=folder)
    assert '".[sim,page]"' in run(programs / "rip", "demo", cwd=folder, code=2).stderr
    run(programs / "pip", "install", "rip[page,lab]", cwd=folder)  # the one just installed
    assert_balances(programs / "rip", cwd=folder)
    run(programs / "rip", *DEMO, "--lift", "--split", "--record", "bag", cwd=folder)
    run(programs / "rip", "report", "bag", "--out", "report.html", cwd=folder)
    refusal = run(programs / "rip", "train", "--out", "new.onnx", cwd=folder, code=2).stderr
    assert "train extra" in refusal
    assert refusal.count("\n") == 1


def test_pip_from_git_with_all_extras(repository, folder):
    programs = make_venv(folder / "venv")
    run(programs / "pip", "install", f"rip[all] @ git+file://localhost{repository}", cwd=folder)
    assert_balances(programs / "rip", cwd=folder)
    run(programs / "rip", "train", "--method", "dagger", "--out", "new.onnx", cwd=folder)


@pytest.mark.parametrize("options", [[], ["--symlink-install"]], ids=["copied", "symlinked"])
def test_another_colcon_workspace(repository, folder, options):
    programs, workspace = make_venv(folder / "ros"), folder / "workspace"
    for group in ("robot", "ros", "sim", "page"):
        pins = repository / "requirements" / f"{group}.txt"
        install_pins("--python", programs / "python", "-r", pins, cwd=folder)
    run("git", "clone", repository, workspace / "src" / "rip", cwd=folder)
    env = variables(path=[programs], AMENT_PREFIX_PATH=programs.parent)
    run("colcon", "build", *options, cwd=workspace, env=env)
    if not options:
        shutil.rmtree(workspace / "src")
    installed = workspace / "install" / "rip_bringup"
    assert (installed / "share" / "rip_bringup" / "launch" / "robot.launch.py").is_file()
    sourced = ("bash", "-c", 'source install/setup.bash && exec "$@"', "bash")
    assert_balances(*sourced, installed / "lib" / "rip_bringup" / "rip", cwd=workspace, env=env)


def test_the_launcher_after_a_killed_set_up_in_a_path_with_a_space(repository, folder):
    checkout = folder / "my robots" / "rip"
    run("git", "clone", repository, checkout, cwd=folder)
    for step in ("Installing the robot packages", "Building with colcon"):
        with subprocess.Popen(
            [PYTHON, "rip", "run"],
            cwd=checkout,
            env=variables(),
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as first:
            said = b""
            while f"{step} .".encode() not in said:
                more = first.stderr.read1()
                assert more, said
                said += more
            os.killpg(first.pid, signal.SIGKILL)
    (python,) = checkout.glob(".rip/*/venv/bin/python")
    assert_a_robot_balances_with_no_extra([PYTHON, "rip"], python, cwd=checkout)
    assert_balances(PYTHON, "rip", cwd=checkout)
    run(PYTHON, "rip", "install", "lab", cwd=checkout)
    nested = run(
        PYTHON, "rip", "exec", "./rip", "exec", "python", "-c", "import rclpy", cwd=checkout
    )
    assert not nested.stderr, "it set up again"
    moved = checkout.rename(folder / "moved")
    assert_balances(PYTHON, "rip", cwd=moved)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1.26 ends at Python 3.12")
def test_the_launcher_on_a_sourced_ros_with_numpy_1_and_no_jax(repository, folder):
    """The ROS wheels, in a prefix of their own, stand in for /opt/ros/jazzy."""
    ros, checkout = folder / "jazzy", folder / "rip"
    packages = ros / "lib" / f"python{sysconfig.get_python_version()}" / "site-packages"
    pins = repository / "requirements" / "ros.txt"
    install_pins("--python", PYTHON, "--prefix", ros, "-r", pins, cwd=folder)
    run(UV, "pip", "uninstall", "--python", PYTHON, "--prefix", ros, "numpy", cwd=folder)
    libraries = os.pathsep.join(map(str, [ros / "lib", *packages.glob("ros_*.libs")]))
    env = variables(
        path=[ros / "bin"],
        ROS_DISTRO="jazzy",
        AMENT_PREFIX_PATH=ros,
        PYTHONPATH=packages,
        LD_LIBRARY_PATH=libraries,
    )
    run("git", "clone", repository, checkout, cwd=folder)
    assert_balances(PYTHON, "rip", cwd=checkout, env=env)

    look = "import numpy, rclpy, importlib.util as u; "
    look += "print(numpy.__version__, u.find_spec('jax'), rclpy.__file__)"
    seen = run(PYTHON, "rip", "exec", "python", "-c", look, cwd=checkout, env=env).stdout.split()
    assert seen == ["1.26.4", "None", str(packages / "rclpy" / "__init__.py")]
    for words in (("train", "--method", "dagger", "--out", "new.onnx"), ("check", "new.onnx")):
        run(PYTHON, "rip", *words, cwd=checkout, env=env)
