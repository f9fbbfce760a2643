"""The life of a process that hosts nodes."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import try_shutdown

from rip_common import realtime
from rip_common.discovery import FAST_DDS, NETWORK_VARIABLE, configure_discovery
from rip_common.errors import RipError, exit_on_error
from rip_common.logs import NO_ROS_LOG_FILES, log_to_stderr

log = logging.getLogger(__name__)


@contextmanager
def ros_process() -> Iterator[realtime.ExitRequest]:
    """Starts ROS. Signals only set the yielded flag, so ROS still works while we shut down."""
    exit_request = realtime.ExitRequest(drives_arm=True)
    log_to_stderr(in_background=True)
    with exit_on_error():
        _configure_middleware()
        try:
            arguments = [*sys.argv, *NO_ROS_LOG_FILES]
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise RipError(
                f"ROS did not start ({error}). Check the ROS arguments, and run rip doctor."
            ) from error
        try:
            yield exit_request
        finally:
            try_shutdown()


def _configure_middleware() -> None:
    """Importing rclpy loads the middleware that the shell names, and it cannot be changed after."""
    chosen = os.environ.get("RMW_IMPLEMENTATION") or FAST_DDS
    if chosen != FAST_DDS and os.environ.get(NETWORK_VARIABLE) != "1":
        raise RipError(
            f"With {chosen}, rip cannot keep the rig on this computer. "
            f"Start this node with RMW_IMPLEMENTATION={FAST_DDS}, or from a launch file of rip's."
        )
    configure_discovery(os.environ)


class _YieldingExecutor(SingleThreadedExecutor):
    """A callback, and building the next wait set, each hold the GIL for a good part of a tick."""

    def __init__(self, await_turn: Callable[[], None]) -> None:
        super().__init__()
        self._await_turn = await_turn

    def wait_for_ready_callbacks(self, *args: Any, **kwargs: Any) -> Any:
        self._await_turn()
        ready: Any = super().wait_for_ready_callbacks(*args, **kwargs)
        self._await_turn()
        return ready


@contextmanager
def spin_in_background(
    nodes: Sequence[Node], await_turn: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Serves the nodes' services and subscriptions on a second thread, asleep until called.

    It calls `await_turn` before each piece of work.
    """
    executor = _YieldingExecutor(await_turn)
    for node in nodes:
        executor.add_node(node)
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            try:
                executor.spin_once()
            except Exception as error:  # one bad request must not take the stop service away
                if not done.is_set():
                    log.warning("A ROS request failed: %s", error)

    thread = threading.Thread(target=spin, name="ros", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        executor.shutdown(timeout_sec=2)
        thread.join(timeout=2)
