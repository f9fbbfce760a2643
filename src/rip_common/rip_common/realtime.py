"""What a process does so that its 2 ms loop is not held up, and how it is asked to end."""

import atexit
import ctypes
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CONTROL_PRIORITY = 40  # below the kernel's interrupt threads, at 50, which deliver the bytes
_MCL_CURRENT, _MCL_ONFAULT = 1, 4
_PR_SET_PDEATHSIG = 1
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def use_realtime_priority(priority: int, thread_id: int = 0) -> bool:
    """By default for the calling thread. False where it is not permitted."""
    try:
        os.sched_setscheduler(thread_id, os.SCHED_FIFO, os.sched_param(priority))
    except OSError:
        return False
    return True


def use_ordinary_priority(thread_id: int = 0) -> None:
    os.sched_setscheduler(thread_id, os.SCHED_OTHER, os.sched_param(0))


@contextmanager
def control_priority() -> Iterator[None]:
    """For a command that drives the arm for a while. The fit that follows is no real-time job."""
    use_realtime_priority(CONTROL_PRIORITY)
    try:
        yield
    finally:
        use_ordinary_priority()


def settle_interpreter() -> None:
    """Call once start-up is over."""
    gc.collect()
    gc.freeze()
    # By default another thread may keep the GIL for 5 ms, which is more than two ticks.
    sys.setswitchinterval(25e-6)


def enter_control_loop() -> list[str]:
    """Call on the control thread once start-up is over. Returns what was not permitted."""
    settle_interpreter()
    refused = []
    if use_realtime_priority(CONTROL_PRIORITY):
        # A thread that is preempted while it holds the GIL or a DDS lock stalls this one too.
        for thread_id in map(int, os.listdir("/proc/self/task")):  # noqa: PTH208
            if thread_id != threading.get_native_id():
                use_realtime_priority(CONTROL_PRIORITY - 1, thread_id)
    else:
        refused.append("real-time priority")
    # ONFAULT keeps the pages in use out of swap without pulling in those merely mapped.
    if ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        refused.append("locked memory")
    return refused


def end_with_parent() -> None:
    """This process gets SIGTERM when its parent is gone, even if that was killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


class ExitRequest:
    """Turns Ctrl-C, SIGTERM and SIGHUP into a flag, so that no signal cuts a shutdown short."""

    def __init__(self, *, drives_arm: bool = False) -> None:
        """With `drives_arm`, Ctrl-Z counts too: suspended, we could not stop the arm."""
        self.made = False
        for number in _ENDING_SIGNALS + (signal.SIGTSTP,) * drives_arm:
            signal.signal(number, lambda *_: self.make())

    def take_ctrl_c(self) -> None:
        """Launch holds it back from a node that is importing. From now on it lands at once."""
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        for number in _ENDING_SIGNALS:  # launch's own would kill an interpreter that is leaving
            atexit.register(signal.signal, number, signal.SIG_IGN)

    def stand_down(self) -> None:
        """From now on the signals raise `KeyboardInterrupt`, and Ctrl-Z suspends."""
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    def make(self) -> None:
        self.made = True
