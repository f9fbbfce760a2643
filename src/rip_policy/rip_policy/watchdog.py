"""Breaks into a call of the user's code that does not return."""

import ast
import logging
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial

log = logging.getLogger(__name__)

_LOOK_S = 0.05
_LOOKS_TO_GIVE_UP = 30
_SIGNAL = signal.SIGRTMIN + 1


class OverdueError(BaseException):
    """Not an Exception, so that the user's own handlers let it through."""


class Watchdog:
    """A time limit on calls of the user's code.

    Set `call` to a new (file name, limit in seconds) before a call, and to None after it.

    It guards the main thread. It counts its own looks, so that a suspension is no overrun.
    """

    def __init__(self) -> None:
        self.call: tuple[str, float] | None = None
        self.on_stuck: Callable[[str], None] = partial(log.warning, "%s")  # on its own thread
        self._overdue: object = None
        self._is_running = False

    def start(self) -> None:
        if not self._is_running:
            self._is_running = True
            signal.signal(_SIGNAL, self._interrupt)
            threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def _interrupt(self, *_: object) -> None:
        if self.call and self.call is self._overdue:
            raise OverdueError

    def _watch(self) -> None:
        main, watched, looks = threading.main_thread().ident or 0, None, 0
        while True:
            time.sleep(_LOOK_S)
            call = self.call
            watched, looks = call, looks + 1 if call is watched else 0
            if call and (late := looks - round(call[1] / _LOOK_S)) >= 0:
                self._overdue = call
                signal.pthread_kill(main, _SIGNAL)
                if late == _LOOKS_TO_GIVE_UP:  # it catches even this
                    stack = traceback.extract_stack(sys._current_frames()[main])
                    lines = [str(each.lineno) for each in stack if each.filename == call[0]]
                    self.on_stuck(f"{call[0]}, line {(lines or ['?'])[-1]}, never returns.")


WATCHDOG = Watchdog()


def watchdog_of_this_thread() -> Watchdog:
    """Other threads get one that is never started, and so do not disturb the main thread's."""
    if threading.current_thread() is not threading.main_thread():
        return Watchdog()
    WATCHDOG.start()
    return WATCHDOG


def letting_overdue_through(tree: ast.Module) -> ast.Module:
    """Puts `except __overdue__: raise` first in each `try`, so that a bare `except` misses it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and node.handlers:
            handler = ast.ExceptHandler(ast.Name("__overdue__", ast.Load()), None, [ast.Raise()])
            node.handlers.insert(0, ast.copy_location(handler, node))
    return ast.fix_missing_locations(tree)
