"""Running the loop for a stretch, from a command that measures the rig or from a test."""

import math
from collections.abc import Callable

from rip_common.errors import RipError
from rip_common.faults import Fault
from rip_common.signals import State
from rip_common.tick import Ticks
from rip_control.actors import Manoeuvre
from rip_control.loop import ControlLoop


class MotionStoppedError(RipError):
    """For a command that ends at a fault, and so has nothing to reset."""

    def __init__(self, fault: Fault) -> None:
        words = fault.cause, fault.next_step, "Then run this again."
        super().__init__(" ".join(filter(None, words)))
        self.fault = fault


def step_until(loop: ControlLoop, until: Callable[[], object], seconds: float = math.inf) -> None:
    """`until` is asked after every step of the loop. The ticks stay in the log."""
    end_s = loop.host.now_s() + seconds
    while loop.step() < end_s and not until():
        pass


def run_for(
    loop: ControlLoop, seconds: float, until: Callable[[], object] = lambda: False
) -> Ticks:
    """Takes the ticks out of the log. `until` ends the run early."""
    step_until(loop, until, seconds)
    return loop.log.unpack(loop.log.take_packed())


def run_manoeuvre(
    loop: ControlLoop,
    manoeuvre: Manoeuvre,
    limit_s: float,
    interrupted: Callable[[], object] = lambda: False,
) -> Ticks:
    """Drives the arm in the probing state. Raises on a fault, and Ctrl-C if `interrupted`."""
    controller = loop.controller
    run_for(loop, 0.02)  # past whatever queued up while nobody was reading
    run_for(loop, 1.0, lambda: controller.state is State.WAITING)
    if not interrupted():
        controller.probe(manoeuvre)
    ticks = run_for(loop, limit_s, lambda: controller.state is not State.PROBING or interrupted())
    fault = controller.fault or controller.last_stop
    controller.end_manoeuvre()
    run_for(loop, 0.12)  # brakes, and switches torque off
    if interrupted():
        raise KeyboardInterrupt
    if fault:
        raise MotionStoppedError(fault)
    return ticks
