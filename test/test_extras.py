"""The extras, the requirements and the package manifests agree, and a missing extra is named."""

import ast
import os
import re
import sys
from xml.etree import ElementTree

import pytest

from launcher.environment import PACKAGES, ROOT
from rip_common import extras
from rip_common.errors import RipError

REQUIREMENTS = ROOT / "requirements"
MANIFESTS = [*sorted(ROOT.glob("src/*/package.xml")), ROOT / "test" / "package.xml"]
# For ubuntu:noble and Jazzy, rosdep resolves each of these to an apt package. Try any new one.
# A pip key fails there under PEP 668, and Jazzy's dynamixel_sdk would hide the newer one of pip.
APT_KEYS = {
    *("ament_cmake", "ament_index_python", "builtin_interfaces", "diagnostic_msgs", "launch"),
    *("launch_ros", "rcl_interfaces", "rclpy", "rmw_fastrtps_cpp", "robot_state_publisher"),
    *("ros2launch", "ros2run", "ros2service", "ros2topic", "rosidl_default_generators"),
    *("rosidl_default_runtime", "sensor_msgs", "std_msgs", "std_srvs", "xacro", "iproute2"),
    *("python3-hypothesis", "python3-numpy", "python3-psutil", "python3-pytest"),
    *("python3-pytest-timeout", "python3-serial", "python3-venv", "util-linux"),
}
# Modules that a requirement of another name brings.
BROUGHT_BY = {"dynamixel_sdk": "dynamixel-sdk", "ruamel": "ruamel.yaml", "serial": "pyserial"}
BROUGHT_BY |= dict.fromkeys(("fastapi", "starlette", "uvicorn"), "nicegui")
BROUGHT_BY |= {"google": "onnx", "pydantic_core": "pydantic"}


def names_in(*files):
    texts = [(REQUIREMENTS / name).read_text() for name in files]
    return {name for text in texts for name in re.findall(r"^[a-z][\w.-]*", text, re.MULTILINE)}


def keys_in(manifest):
    root = ElementTree.parse(manifest).getroot()
    return {each.text for each in root if each.tag.endswith("depend")}


def imported_by(package):
    for path in (package / package.name).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_rosdep_needs_apt_alone():
    keys = set().union(*map(keys_in, MANIFESTS))
    assert keys - {manifest.parent.name for manifest in MANIFESTS} == APT_KEYS


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_every_import_is_in_the_manifest_or_the_requirements(package):
    from_pip = names_in("robot.in", *(f"{name}.in" for name in extras.EXTRAS))
    imported = {BROUGHT_BY.get(module, module) for module in imported_by(package)}
    known = {package.name, *sys.stdlib_module_names, *keys_in(package / "package.xml"), *from_pip}
    assert imported - known == set()


@pytest.mark.parametrize("name", extras.EXTRAS)
def test_an_extra_is_its_requirements_and_leaves_the_robots_packages_alone(name):
    assert set(extras.EXTRAS[name].modules) == names_in(f"{name}.in")
    for folder in ["."] if name == "train" else [".", "system"]:
        pinned = names_in(f"{folder}/{name}.txt")
        assert pinned >= names_in(f"{name}.in")
        assert not pinned & names_in(f"{folder}/robot.txt")


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """The `sim` extra becomes a module that is missing, under a launcher of the test's own."""
    monkeypatch.setitem(extras.EXTRAS, "sim", extras.Extra(("a_simulator",)))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(extras.LAUNCHER_VARIABLE, str(tmp_path / "rip"))
    monkeypatch.setenv(extras.PENDING_VARIABLE, "sim page")
    return tmp_path / "rip"


def test_an_extra_is_installed_on_first_need_at_idle_priority(launcher, capsys):
    module = launcher.with_name("a_simulator.py")
    write = f"open({str(module)!r}, 'w').write(repr((sys.argv[1:], os.sched_getscheduler(0))))"
    launcher.write_text(f"import os, sys; {write}")
    extras.require("lab", needed_by="This")
    assert ast.literal_eval(module.read_text()) == (["install", "sim"], os.SCHED_IDLE)
    assert "Installing" in capsys.readouterr().err


def test_offline_or_without_the_launcher_it_gives_the_next_step(launcher, monkeypatch):
    launcher.write_text("raise SystemExit(2)")
    with pytest.raises(RipError, match=r"This needs the sim extra.*network.*rip install sim$"):
        extras.require("sim", needed_by="This")
    monkeypatch.delenv(extras.PENDING_VARIABLE)
    with pytest.raises(RipError, match=re.escape('pip install ".[lab]"')):
        extras.require("lab", needed_by="This")


@pytest.mark.parametrize(
    ("source", "is_needed"),
    [
        ("import os, a_simulator.part as part", True),
        ("from a_simulator.part import thing", True),
        ("try:\n import a_simulator\nexcept ImportError:\n pass", False),
        ("import numpy, scipy, a_typo", False),
        ("import (", False),
    ],
)
def test_a_controller_gets_the_extra_that_it_imports(launcher, source, is_needed):
    asked, controller = launcher.with_name("a_simulator.py"), launcher.with_name("mine.py")
    launcher.write_text(f"open({str(asked)!r}, 'w')")
    controller.write_text(source)
    extras.require_imports_of(controller)
    assert asked.exists() == is_needed
