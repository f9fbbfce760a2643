"""The real drivers and loop without ROS, for commands that measure the rig, and for tests."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rip_bringup.loop import ControlLoop, connected_loop
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.signals import Fault, State
from rip_common.tick import Ticks
from rip_drivers.catalogue import make_imu, make_servo
from rip_drivers.port import Host
from rip_policy.contract import Contract
from rip_policy.controller import Controller, Manoeuvre, Network
from rip_policy.tick_log import TickLog


@contextmanager
def open_loop(
    host: Host, rig: Rig, network: Network | None = None, contract: Contract | None = None
) -> Iterator[ControlLoop]:
    """On the rig's ports. With no network the arm moves only in `run_manoeuvre`."""
    log = TickLog(Controller(network, contract or Contract(), rig.safety))
    imu, servo = make_imu(host, rig.imu), make_servo(host, rig.motor)
    with connected_loop(imu, servo, log, rig) as loop:
        yield loop


def run_for(
    loop: ControlLoop, seconds: float, until: Callable[[], object] = lambda: False
) -> Ticks:
    """`until` is asked after every turn of the loop, and ends the run early."""
    end_s = loop.host.now_s() + seconds
    while loop.turn() < end_s and not until():
        pass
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
    fault = controller.fault
    controller.end_manoeuvre()
    run_for(loop, 0.12)  # brakes, and switches torque off
    if interrupted():
        raise KeyboardInterrupt
    if fault:
        raise as_error(fault)
    return ticks


def as_error(fault: Fault) -> RipError:
    """For a command that ends at a fault, and so has nothing to reset."""
    return RipError(fault.cause.replace("then reset", "and run this again"))
