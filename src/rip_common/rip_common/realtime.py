"""What a process does so that its 2 ms loop is not held up, and how it is asked to end."""

import atexit
import ctypes
import gc
import os
import signal
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CONTROL_PRIORITY = 40  # below the kernel's interrupt threads, at 50, which deliver the bytes
_MCL_CURRENT, _MCL_ONFAULT = 1, 4
_PR_SET_PDEATHSIG = 1
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # Python has no call for it, nor glibc before 2.41
_SCHED_ATTR = struct.Struct("IIQiIQQQ")  # size, policy, flags, nice, priority, runtime, and 2 more
_LONG_SLICE_NS = 10_000_000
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


def give_way_to_ports() -> None:
    """For a thread that works in bursts beside the loop. Its share of the CPU stays the same.

    Serial bytes pass through an ordinary kernel thread, which waits for such a burst to end unless
    its own time slice is the shorter. Linux before 6.12 ignores the request.
    """
    if number := _SCHED_SETATTR.get(os.uname().machine):
        fields = os.sched_getscheduler(0), 0, os.nice(0), 0, _LONG_SLICE_NS, 0, 0
        ctypes.CDLL(None).syscall(number, 0, _SCHED_ATTR.pack(_SCHED_ATTR.size, *fields), 0)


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
