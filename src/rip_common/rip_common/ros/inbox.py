"""Subscriptions that a loop reads for itself.

rclpy's executor rebuilds its wait set and makes a task for every message, which at 500 Hz would
cost more than the control loop. These use the handles as `rclpy.wait_for_message` does, and are the
only private calls into rclpy.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile

from rip_common.ports import Pollable, Poller


class _HiddenFromExecutors(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Mailbox:
    """A subscription whose messages wait in DDS, to the depth of the QoS, until they are taken."""

    def __init__(
        self, node: Node, kind: Any, topic: str, qos: QoSProfile | int, *, raw: bool = False
    ) -> None:
        self._group = _HiddenFromExecutors()
        subscription = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=self._group
        )
        self.handle, self.close = (
            subscription.handle,
            partial(node.destroy_subscription, subscription),
        )
        self._kind, self._raw = kind, raw

    def fileno(self) -> int:
        return id(self)

    def take(self) -> Any:
        message_and_info = self.handle.take_message(self._kind, self._raw)
        return message_and_info[0] if message_and_info else None

    def take_all(self) -> Iterator[Any]:
        return iter(self.take, None)


class _MailboxPoller:
    def __init__(self, node: Node, boxes: list[Mailbox]) -> None:
        self._handles = [box.handle for box in boxes]
        self._events = [(box.fileno(), 0) for box in boxes]
        self._waits = rclpy_implementation.WaitSet(len(boxes), 0, 0, 0, 0, 0, node.context.handle)

    def poll(self, timeout_ms: float, /) -> list[tuple[int, int]]:
        """Names every mailbox, since taking from an empty one costs no more than asking."""
        self._waits.clear_entities()
        for handle in self._handles:
            self._waits.add_subscription(handle)
        self._waits.wait(int(timeout_ms * 1_000_000))
        return self._events


class MailboxScheduler:
    """A `Scheduler` for a loop whose ports are mailboxes."""

    now_s = staticmethod(time.monotonic)

    def __init__(self, node: Node) -> None:
        self._node = node

    def poller(self, ports: Sequence[Pollable]) -> Poller:
        return _MailboxPoller(self._node, [port for port in ports if isinstance(port, Mailbox)])
