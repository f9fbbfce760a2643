"""Set-up in steps that are done once, show progress, and survive being interrupted."""

import fcntl
import hashlib
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rip_common.errors import RipError

_UNFINISHED = "unfinished"


class Steps:
    """Takes the folder's lock at its first change, and holds it until it is closed.

    So a command that needs nothing new never waits for another's download.
    """

    def __init__(self, folder: Path, variables: Mapping[str, str]) -> None:
        self._folder, self._variables = folder, variables
        self._lock = (folder / "lock").open("w")

    def lock(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another set-up to finish.", file=sys.stderr)
            fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self) -> None:
        self._lock.close()

    def is_done(self, name: str, inputs: Sequence[Path]) -> bool:
        """Whether it has finished before, in this place and on the same inputs."""
        return self._stamp(name) == self._digest(inputs)

    def do(
        self, name: str, title: str, inputs: Sequence[Path], work: Callable[[bool], None]
    ) -> None:
        """Does `work` unless it is done. `work` is told whether its last attempt was cut short."""
        if self.is_done(name, inputs):
            return
        self.lock()
        stamp, before, digest = (
            self._folder / f"{name}.done",
            self._stamp(name),
            self._digest(inputs),
        )
        if before == digest:  # by whoever had the lock
            return
        stamp.write_text(_UNFINISHED)
        print(f"{title} ", end="", file=sys.stderr, flush=True)
        started_s = time.monotonic()
        work(before == _UNFINISHED)
        stamp.write_text(digest)
        print(f" {time.monotonic() - started_s:.0f} s", file=sys.stderr)

    def forget_all_but(self, name: str) -> None:
        for stamp in self._folder.glob("*.done"):
            if stamp.stem != name:
                stamp.unlink()

    def run(self, command: Sequence[str], advice: str) -> None:
        log_path = self._folder / "setup.log"
        with (
            log_path.open("w") as log,
            subprocess.Popen(
                command,
                cwd=self._folder,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self._lock.fileno()],  # if we are killed, the next set-up waits for it
            ) as process,
        ):
            while process.returncode is None:
                try:
                    process.wait(1)
                except subprocess.TimeoutExpired:
                    print(".", end="", file=sys.stderr, flush=True)
        if process.returncode:
            print("", *log_path.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
            raise RipError(f"Set-up failed; its output is in {log_path}. {advice}")

    def _stamp(self, name: str) -> str:
        try:
            return (self._folder / f"{name}.done").read_text()
        except FileNotFoundError:
            return ""

    def _digest(self, inputs: Sequence[Path]) -> str:
        digest = hashlib.sha256(f"{self._folder.parents[1]} {sys.base_prefix}".encode())
        for path in sorted(inputs):
            digest.update(path.name.encode() + path.read_bytes())
        return digest.hexdigest()
