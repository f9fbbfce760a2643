"""The file that first contact writes, with nothing in it that names its owner."""

import getpass
import json
import platform
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rip_cli import __version__
from rip_common.files import write_atomically

VERSION = 1
NOT_MEASURED = {
    "the servo's behaviour in current mode": "needs a torque sensor",
    "torque-on after a shutdown": "needs an overload",
    "replies to a change of ID, baud rate, protocol or mode": "changes lasting settings",
    "the radio's time for each id, and the magnetometer's pull": "changes lasting settings",
    "the servo's turnaround apart from USB's delays": "needs a logic analyser",
    "the spacing of an encoder's lines": "needs a better encoder",
    "Present Velocity's averaging": "rip does not read it",
}
_PATH = re.compile(r"(?<![\w/])(?:~|\.{1,2})?/[^\s'\"`,;:]+")

Value = bool | int | float | str | None
Status = Literal["not run", "done", "skipped", "failed", "interrupted"]


class Figure(NamedTuple):
    """One measured value, beside what the emulators assume."""

    name: str
    measured: Value  # None where the data could not tell
    assumed: Value = None  # what the emulators take it to be

    def as_text(self) -> str:
        line = f"  {self.name:<34} {_shown(self.measured)}"
        return line if self.assumed is None else f"{line:<48} assumed {_shown(self.assumed)}"


@dataclass
class StepRecord:
    status: Status = "not run"
    note: str = ""
    figures: list[Figure] = field(default_factory=list)


@dataclass
class Record:
    path: Path
    steps: dict[str, StepRecord]
    on_stand_ins: bool  # such as the ports of `rip mock`
    private: list[str]  # paths that messages may quote

    def save(self) -> None:
        content = {
            "format": "rip first contact",
            "version": VERSION,
            "rip": __version__,
            "on_stand_ins": self.on_stand_ins,
            # The rest of a kernel's release is free text.
            "linux": ".".join(re.findall(r"\d+", platform.release())[:2]),
            "processor": platform.machine(),
            "steps": {name: self._as_json(step) for name, step in self.steps.items()},
            "not_measured": NOT_MEASURED,
        }
        write_atomically(
            self.path, f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode()
        )

    def _as_json(self, step: StepRecord) -> dict[str, Any]:
        figures = {
            name: {"measured": self._stored(measured), "assumed": self._stored(assumed)}
            for name, measured, assumed in step.figures
        }
        return {"status": step.status, "note": self._stored(step.note), "figures": figures}

    def _stored(self, value: Value) -> Value:
        return anonymous(value, self.private) if isinstance(value, str) else _rounded(value)


def anonymous(text: str, paths: Iterable[str] = ()) -> str:
    """Known paths go first, since they may be relative or hold spaces."""
    for path in sorted({*paths, str(Path.home()), str(Path.cwd())}, key=len, reverse=True):
        if len(path) > 1:
            text = re.sub(rf"(?<!\w){re.escape(path)}(?:/\S*\w)?(?!\w)", "PATH", text)
    text = _PATH.sub("PATH", text)
    names = [host := socket.gethostname(), host.partition(".")[0], Path.home().name]
    with suppress(KeyError, OSError):  # in a container, the user may have no name
        names.append(getpass.getuser())
    for name in filter(None, names):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "NAME", text, flags=re.IGNORECASE)
    return text


def _rounded(value: Value) -> Value:
    if not isinstance(value, float):
        return value
    return float(f"{value:.4g}") if abs(value) < 1e300 else None  # JSON has no NaN


def _shown(value: Value) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    rounded = _rounded(value)
    return "could not tell" if rounded is None else str(rounded)
