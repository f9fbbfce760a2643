"""Keys without Enter, for as long as the terminal is ours to read."""

import contextlib
import os
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rip_common.logs import stderr_in_background, write_stderr
from rip_common.realtime import ExitRequest


class Keyboard:
    """The terminal's keys. What was typed ahead is kept, since it may be a stop."""

    def __init__(self, say: Callable[[str], None], keys: str, without_keys: str) -> None:
        """Says `keys` whenever they begin to work, and `without_keys` whenever they do not."""
        self._say, self._keys, self._without_keys = say, keys, without_keys
        self._saved_modes: list[Any] | None = None
        self._has_terminal = os.isatty(0) or _foreground_group() is not None
        self._is_shared = _has_pager()
        self.is_ours: bool | None = None
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it would suspend us with the arm running

    def read(self) -> str:
        """What has been typed. Never waits. Call it often: a job may be brought to the front."""
        in_front = os.isatty(0) and _foreground_group() == os.getpgrp()
        is_ours = in_front and not self._is_shared
        if is_ours != self.is_ours and self._has_terminal:
            self._take_over() if is_ours else self._explain(in_front)
        self.is_ours = is_ours
        with contextlib.suppress(OSError):
            if is_ours and select.select([0], [], [], 0)[0]:
                return os.read(0, 4096).decode(errors="replace") or "q"
        return ""

    def close(self) -> None:
        if self._saved_modes and self.is_ours:
            with contextlib.suppress(termios.error):  # the terminal may have hung up
                termios.tcflush(0, termios.TCIFLUSH)
                termios.tcsetattr(0, termios.TCSANOW, self._saved_modes)

    def _take_over(self) -> None:
        # TCSANOW, because the other ways wait for a frozen terminal, and lose what was typed.
        self._saved_modes = termios.tcgetattr(0)
        tty.setcbreak(0, termios.TCSANOW)
        modes = termios.tcgetattr(0)
        modes[tty.IFLAG] &= ~termios.IXON  # Ctrl-S is a stop key like any other
        termios.tcsetattr(0, termios.TCSANOW, modes)
        if self._keys:
            self._say(self._keys)

    def _explain(self, in_front: bool) -> None:
        if not os.isatty(0):
            why = "the input is not the terminal"
        else:
            why = (
                "a pager reads them"
                if in_front
                else "this is a background job; fg brings them back"
            )
        self._say(f"Keys are off: {why}. {self._without_keys}")


@contextlib.contextmanager
def stoppable_motion() -> Iterator[Callable[[], bool]]:
    """For a command that moves the arm itself. Gives a way to ask whether the user wants it to end.

    Any key but Enter says so, as any signal does, and so does having been suspended.
    """
    exit_request = ExitRequest(drives_arm=True)
    signal.signal(signal.SIGCONT, lambda *_: exit_request.make())
    keyboard = Keyboard(lambda line: write_stderr(f"{line}\n"), "", "Stop with Ctrl-C or kill.")

    def is_wanted_to_end() -> bool:
        if keyboard.read().strip("\r\n"):
            exit_request.make()
        return exit_request.made

    with stderr_in_background(), contextlib.closing(keyboard):
        try:
            is_wanted_to_end()
            yield is_wanted_to_end
        finally:
            signal.signal(signal.SIGCONT, signal.SIG_DFL)
            exit_request.stand_down()


def _foreground_group() -> int | None:
    """Of the terminal that controls us, if it is on stdin or stderr."""
    for descriptor in (0, 2):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(descriptor)
    return None


def _has_pager() -> bool:
    """A program in our pipeline, such as less, has opened the terminal to read it too."""
    if not os.isatty(0) or (os.isatty(1) and os.isatty(2)):
        return False
    terminal = {Path("/dev/tty"), Path(os.ttyname(0))}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_peer = os.getpgid(int(process.name)) == os.getpgrp()
            if is_peer and (process / "fd" / "0").is_fifo():
                opened = (each for each in (process / "fd").iterdir() if int(each.name) > 2)
                reads_stderr = (process / "comm").read_text() == "more\n"
                if reads_stderr or terminal & {each.readlink() for each in opened}:
                    return True
    return False
