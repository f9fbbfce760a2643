"""Gets another policy ready, off the control thread. No thread or process exists until then."""

import gc
import json
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from rip_common.errors import RipError
from rip_common.realtime import use_ordinary_priority
from rip_control.states import Controller
from rip_policy.controller_imports import imported_libraries
from rip_policy.python_policy import LOAD_LIMIT_S
from rip_policy.ready import PolicyRequest, ReadyPolicy, split_overrides
from rip_policy.switching.paths import PolicyFolders, require_controller

log = logging.getLogger(__name__)

REHEARSAL_LIMIT_S = 60.0
LONGEST_HOLD_S = 0.02  # half of the servo's Bus Watchdog
CANCELLED = "A stop cancelled the switch."
_NICENESS = 10
_BURST_S = 0.0005

ResultT = TypeVar("ResultT")


class RehearsalResult(NamedTuple):
    """What rehearsal.py answers to a `PolicyRequest`."""

    problem: str = ""
    sha256: str = ""
    hold_s: float = 0.0  # the longest that loading it kept other threads waiting


def in_background(work: Callable[[], ResultT]) -> Future[ResultT]:
    """Whoever holds the future may settle it first."""
    future: Future[ResultT] = Future()

    def run() -> None:
        with suppress(InvalidStateError):
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, name="switch", daemon=True).start()
    return future


class Switcher:
    """One switch at a time: `prepare`, and then hand over unless it `is_cancelled`."""

    def __init__(
        self, first: PolicyRequest, folders: PolicyFolders, controller: Controller
    ) -> None:
        self._first, self._folders, self._controller = first, folders, controller
        self.is_cancelled = False
        self._pending: Future[ReadyPolicy] | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._is_working = False

    def prepare(self, name: str, overrides: str) -> Future[ReadyPolicy]:
        if self._is_working:
            raise RipError("Another policy is being checked. Wait for that, or ask for a stop.")
        self._is_working, self.is_cancelled = True, False
        self._pending = in_background(lambda: self._work(name, overrides))
        return self._pending

    def cancel(self) -> None:
        """From any thread. It does not wait."""
        self.is_cancelled = True
        if child := self._child:
            child.kill()
        if self._pending:
            with suppress(InvalidStateError):
                self._pending.set_exception(RipError(CANCELLED))

    def _work(self, name: str, overrides: str) -> ReadyPolicy:
        try:
            request = self._first._replace(
                path=self._folders.find(name),
                overrides=split_overrides(overrides),
                libraries=imported_libraries(),
            )
            require_controller(request.path)
            changed_ns = request.path.exists() and request.path.stat().st_ctime_ns
            verdict = self._rehearse(request)
            if verdict.problem:
                raise RipError(verdict.problem)
            if verdict.hold_s > LONGEST_HOLD_S and self._controller.velocity_rad_s is not None:
                raise RipError(
                    f"Loading {request.path.name} would hold the loop up for "
                    f"{verdict.hold_s * 1000:.0f} ms, and a moving arm allows "
                    f"{LONGEST_HOLD_S * 1000:g} ms. Switch to it while the arm is stopped."
                )
            is_same = request.path.stat().st_ctime_ns == changed_ns
            with _in_short_bursts():
                ready = ReadyPolicy.load(request) if is_same else None
            if not ready or ready.policy.sha256 != verdict.sha256:
                raise RipError(f"{request.path.name} changed while it was checked. Ask again.")
            ready.actor.arm_rate_rad_s = self._controller.actor.arm_rate_rad_s
            ready.actor.reset()  # here, since it may run the user's code
            return ready
        except (OSError, ValueError, RuntimeError) as error:
            reason = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise RipError(f"Cannot open {name[:200]!r}: {reason}. Check the path.") from error
        finally:
            self._is_working = False

    def _rehearse(self, request: PolicyRequest) -> RehearsalResult:
        command = [sys.executable, "-m", "rip_policy.switching.rehearsal"]
        pipe, name = subprocess.PIPE, request.path.name
        # In a session of its own, so that Ctrl-C is only ours to answer.
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        ) as child:
            self._child = child
            try:
                use_ordinary_priority(child.pid)
                os.setpriority(os.PRIO_PROCESS, child.pid, max(os.nice(0), _NICENESS))
                if not self.is_cancelled:
                    answer, _ = child.communicate(pickle.dumps(request), REHEARSAL_LIMIT_S)
            except subprocess.TimeoutExpired:
                limit = f"{REHEARSAL_LIMIT_S:g} s"
                return RehearsalResult(f"Checking {name} took over {limit}. Try it with rip check.")
            finally:
                self._child = None
                child.kill()
        if self.is_cancelled:
            return RehearsalResult(CANCELLED)
        if not answer:
            return RehearsalResult(
                f"{name} ended the process that checked it. Try it with rip check."
            )
        return RehearsalResult(*json.loads(answer))


@contextmanager
def _in_short_bursts() -> Iterator[None]:
    """Lets the loop run beside this thread.

    At a lower priority it could be preempted with the GIL in hand. At the real-time one that it
    inherits it would keep the kernel from delivering the ports' bytes, so it rests at calls.
    """
    rest_s, deadline_s = 0.0, time.monotonic() + LOAD_LIMIT_S

    def rest(*_: object) -> None:
        nonlocal rest_s
        if time.monotonic() > rest_s:
            if rest_s > deadline_s:
                gc.enable()
                raise RipError(f"Loading beside the loop took over {LOAD_LIMIT_S:g} s.")
            time.sleep(_BURST_S)
            rest_s = time.monotonic() + _BURST_S

    gc.disable()  # a collection of all that a library makes would be one long stretch
    sys.setprofile(rest)
    try:
        yield
    finally:
        sys.setprofile(None)
        gc.freeze()
        gc.enable()
