"""Asking before the arm moves."""

import os
import signal
import sys

from rip_common.errors import RipError


def can_ask() -> bool:
    """A background job would be suspended for reading the terminal."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # a terminal that does not control us can be read at any time
        return os.isatty(0)


def require_someone_to_ask(*, yes: bool) -> None:
    """Call before any device is touched."""
    if not (yes or can_ask()):
        raise RipError(
            "This moves the arm, and there is no terminal to ask at. "
            "Clear the arm's reach, and pass --yes."
        )


def end_after_suspension() -> None:
    """Whoever asked for a motion may be gone by the time that a suspension ends."""
    signal.signal(signal.SIGCONT, signal.default_int_handler)


def agrees(notice: str, *, yes: bool) -> bool:
    print(notice, file=sys.stderr)
    if yes:
        return True
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def confirm(notice: str, *, yes: bool) -> None:
    if not agrees(notice, yes=yes):
        raise RipError("Not confirmed, so nothing was changed or moved. Answer y to go on.")
