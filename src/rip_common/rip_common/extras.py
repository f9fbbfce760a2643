"""The parts of rip that a robot can do without, and getting one when it is first needed.

Each is a file in `requirements/`, and an extra of the pip package. Standard library only.
"""

import ast
import importlib
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from rip_common.errors import RipError
from rip_common.logs import write_stderr
from rip_common.program import command_line

# Set by the launcher of a checkout: its own path, and the extras that it has yet to install.
LAUNCHER_VARIABLE, PENDING_VARIABLE = "RIP_LAUNCHER", "RIP_PENDING_EXTRAS"


class Extra(NamedTuple):
    modules: tuple[str, ...]
    includes: tuple[str, ...] = ()


EXTRAS = {
    "sim": Extra(("mujoco",)),
    "page": Extra(("nicegui",)),
    "lab": Extra(
        ("clevercsv", "gymnasium", "jinja2", "pandas", "plotly", "psutil", "scipy", "tqdm"),
        includes=("sim",),
    ),
    "train": Extra(("jax", "optax"), includes=("sim", "lab")),
}


def with_included(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(each for name in names for each in (*EXTRAS[name].includes, name)))


def require(*names: str, needed_by: str) -> None:
    """Under a checkout's launcher it installs what is missing. Elsewhere it says how to."""
    pending = os.environ.get(PENDING_VARIABLE, "").split()
    if due := [name for name in with_included(names) if name in pending]:
        _install(due, needed_by)
    if missing := [name for name in names if not all(map(_is_there, with_included([name])))]:
        raise RipError(
            f"{needed_by} needs the {_in_words(missing)}. In rip's checkout, run "
            f'`pip install ".[{",".join(missing)}]"`; docs/install.md has the other ways.'
        )


def require_module(module: str, *, needed_by: str) -> None:
    """Nothing happens if it is there, or if no extra has it."""
    for name, extra in EXTRAS.items():
        if module in extra.modules and not find_spec(module):
            require(name, needed_by=needed_by)


def require_imports_of(policy: Path) -> None:
    """What a controller in Python imports at its top. Its mistakes are left to its loader."""
    statements: list[ast.stmt] = []
    if policy.suffix.lower() == ".py" and os.path.isfile(policy):  # noqa: PTH113 (never raises)
        with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            statements = ast.parse(policy.read_bytes()).body
    modules = [each.module or "" for each in statements if isinstance(each, ast.ImportFrom)]
    modules += [to.name for each in statements if isinstance(each, ast.Import) for to in each.names]
    for module in modules:
        require_module(module.partition(".")[0], needed_by=policy.name)


def _is_there(name: str) -> bool:
    return all(map(find_spec, EXTRAS[name].modules))


def _in_words(names: list[str]) -> str:
    return f"{' and '.join(names)} extra{'s' * (len(names) > 1)}"


def _install(names: list[str], needed_by: str) -> None:
    if not all(map(_is_there, names)):
        write_stderr(f"{needed_by} needs the {_in_words(names)}. Installing, this once.\n")
    # A loop may be running, so this gets only the CPU and the disk that nothing else wants.
    command = ["chrt", "--idle", "0", sys.executable, os.environ[LAUNCHER_VARIABLE], "install"]
    nowhere = subprocess.DEVNULL  # it may outlive whoever reads our output
    if subprocess.call([*command, *names], stdin=nowhere, stdout=nowhere, stderr=nowhere):
        raise RipError(
            f"{needed_by} needs the {_in_words(names)}, which could not be installed. "
            f"With a network, run: {command_line('install', *names)}"
        )
    importlib.invalidate_caches()
