"""The virtual environment and colcon workspace in `.rip/`, made or refreshed as needed."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Literal, NoReturn

from launcher import computer
from launcher.steps import Steps
from rip_common.discovery import NETWORK_VARIABLE
from rip_common.errors import RipError
from rip_common.extras import EXTRAS, LAUNCHER_VARIABLE, PENDING_VARIABLE, with_included

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".rip"
PACKAGES = sorted(path.parent for path in ROOT.glob("src/*/setup.py"))
_PYTHON = f"python{computer.PYTHON_VERSION}"
_SITE_PACKAGES = Path("lib", _PYTHON, "site-packages")
_BUILD_INPUTS = ["*/package.xml", "*/setup.*", "*/CMakeLists.txt", "*/msg/*", "*/srv/*"]
_BUILD_INPUTS += ["*/launch/*.py", "*/config/*"]
_NETWORK_ADVICE = "Check the network and the free disk space, and run the same command again."

# Where ROS comes from. "train" has none, since JAX needs a newer NumPy than a system ROS allows.
Kind = Literal["wheels", "system", "train"]
_BASE_GROUPS = {"wheels": ["robot", "ros"], "system": ["robot"], "train": ["robot"]}


def prepare(*extras: str, testing: bool = False) -> "Environment":
    """Each of the `extras` is installed the first time that it is asked for."""
    groups = with_included(extras) + ["test"] * testing
    if not computer.has_sourced_jazzy():
        computer.require_ros_wheels()
        return Environment("wheels", groups)
    if "train" in extras and not testing:
        return Environment("train", groups)
    return Environment("system", [group for group in groups if group != "train"])


class Environment:
    """A Python with rip's dependencies, and the variables that make it find ROS and rip."""

    def __init__(self, kind: Kind, groups: Sequence[str]) -> None:
        """`groups` name files in `requirements/`, beyond those that a robot needs."""
        if os.pathsep in str(ROOT):
            raise RipError(f"Search paths cannot hold the '{os.pathsep}' in {ROOT}. Rename it.")
        self.kind = kind
        self.home = HOME / f"{kind}-{computer.PYTHON_VERSION}"
        self._venv = self.home / "venv"
        self._build = self.home / "build"
        self._install = self.home / "install"
        self.python = str(self._venv / "bin" / "python")
        self.variables = dict(os.environ)
        if kind == "wheels":
            computer.forget_other_ros(self.variables)
        # Without cached bytecode every start would take seconds longer.
        self.variables.pop("PYTHONDONTWRITEBYTECODE", None)
        # For whatever else is run here: rip's nodes confine themselves.
        if self.variables.get(NETWORK_VARIABLE) != "1":
            self.variables["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        self._prepend("PATH", [self._venv / "bin"])
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            (HOME / "COLCON_IGNORE").touch()
            with closing(Steps(self.home, self.variables)) as self._steps:
                self._make([*_BASE_GROUPS[kind], *groups])
                self._offer_extras()
        except OSError as error:
            raise RipError(
                f"Cannot set up {self.home}: {error.strerror}. "
                "Use a checkout that you own, on a disk with 2 GB free."
            ) from error
        self._prepend("AMENT_PREFIX_PATH", [self._install])
        self._prepend("LD_LIBRARY_PATH", [self._install / "lib"])
        builds = [self._build / package.name for package in PACKAGES]  # these hold entry points
        self._prepend("PYTHONPATH", [*PACKAGES, *builds, self._install / _SITE_PACKAGES])

    def become(self, command: Sequence[str]) -> NoReturn:
        try:
            os.execvpe(command[0], list(command), self.variables)
        except OSError as error:
            raise RipError(f"Cannot run {command[0]}: {error.strerror}.") from error

    def colcon(self, verb: str, *options: str) -> list[str]:
        return [
            *(self.python, "-m", "colcon", "--log-base", str(self.home / "log"), verb),
            *("--base-paths", str(ROOT / "src"), str(ROOT / "test"), "--merge-install"),
            *("--build-base", str(self._build), "--install-base", str(self._install)),
            *options,
        ]

    def _make(self, groups: Sequence[str]) -> None:
        if not Path(self.python).exists():
            self._steps.lock()
            if not Path(self.python).exists():  # nor did whoever had the lock make it
                self._steps.forget_all_but("")
        if not (self.home / "build.done").exists() and self.kind != "train":
            computer.require_build_tools(needs_cmake=self.kind == "system")
        self._steps.do("venv", f"First use: making an environment in {HOME}", [], self._make_venv)
        for group in groups:
            pins = self._pins(group)
            title = f"Installing the {group} packages"
            self._steps.do(group, title, [pins], partial(self._install_pins, pins))
        if self.kind == "wheels":
            self._use_ros_wheels()
        if self.kind != "train":
            inputs = [path for glob in _BUILD_INPUTS for path in (ROOT / "src").glob(glob)]
            self._steps.do("build", "Building with colcon", inputs, self._build_workspace)

    def _pins(self, group: str) -> Path:
        folder = "system" if self.kind == "system" and group != "test" else ""
        return ROOT / "requirements" / folder / f"{group}.txt"

    def _offer_extras(self) -> None:
        """So that what runs here can have one installed when it finds that it needs it."""
        names = [name for name in EXTRAS if (self.kind, name) != ("system", "train")]
        pending = [name for name in names if not self._steps.is_done(name, [self._pins(name)])]
        self.variables[PENDING_VARIABLE] = " ".join(pending)
        self.variables[LAUNCHER_VARIABLE] = str(ROOT / "rip")

    def _make_venv(self, _: bool) -> None:
        self._steps.forget_all_but("venv")
        self._remove_workspace()
        options = ["--system-site-packages"] if self.kind == "system" else []
        # Under `./rip exec`, sys.executable is in the environment that is about to be cleared.
        python = os.path.realpath(sys.executable)
        command = [python, "-m", "venv", "--clear", *options, str(self._venv)]
        self._steps.run(command, f"On Debian or Ubuntu: sudo apt install {_PYTHON}-venv")
        pins = str(ROOT / "requirements" / "installer.txt")
        command = [self.python, "-m", "pip", "install", "--require-hashes", "--ignore-installed"]
        self._steps.run([*command, "-r", pins], _NETWORK_ADVICE)

    def _install_pins(self, pins: Path, was_cut_short: bool) -> None:
        command = [str(self._venv / "bin" / "uv"), "pip", "install", "--python", self.python]
        command += ["--require-hashes", "--no-deps", "--compile-bytecode", "-r", str(pins)]
        self._steps.run(command + ["--reinstall"] * was_cut_short, _NETWORK_ADVICE)

    def _use_ros_wheels(self) -> None:
        # The wheels would restart every Python process to set this path for themselves.
        libraries = sorted((self._venv / _SITE_PACKAGES).glob("ros_*.libs"))
        self._prepend("LD_LIBRARY_PATH", [self._venv / "lib", *libraries])
        self.variables["_ROS_WHEELS_BOOTSTRAP_COMPLETE"] = "1"
        self._prepend("AMENT_PREFIX_PATH", [self._venv])

    def _build_workspace(self, was_cut_short: bool) -> None:
        if was_cut_short:
            self._remove_workspace()
        options = ["--symlink-install", "--cmake-args", f"-DPython3_EXECUTABLE={self.python}"]
        self._steps.run(self.colcon("build", *options), "The first error there is the cause.")

    def _remove_workspace(self) -> None:
        for folder in (self._build, self._install):
            shutil.rmtree(folder, ignore_errors=True)

    def _prepend(self, variable: str, paths: Iterable[Path]) -> None:
        entries = [*map(str, paths), *self.variables.get(variable, "").split(os.pathsep)]
        self.variables[variable] = os.pathsep.join(dict.fromkeys(filter(None, entries)))
