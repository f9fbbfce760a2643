"""All that a driver knows of the world: a clock and serial ports. Tests supply virtual ones."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from rip_common.errors import RipError


class PortLostError(RipError):
    """The device was unplugged."""


class Pollable(Protocol):
    def fileno(self) -> int: ...


class Subscription(Pollable, Protocol):
    """A topic, which stands where the port does when the device is in another process."""

    def take(self) -> Any:
        """The newest message, or None."""


class Port(Pollable, Protocol):
    """An open serial port."""

    path: str
    baud: int

    def read(self) -> bytes:
        """What has arrived. Never blocks."""

    def write(self, data: bytes) -> None:
        """Never blocks: what does not fit is lost, as on a cut wire."""

    def set_baud(self, baud: int) -> None:
        """Also discards what has arrived."""

    def close(self) -> None: ...


class Poller(Protocol):
    def poll(self, timeout_ms: float, /) -> list[tuple[int, int]]:
        """As `select.poll`."""


class Scheduler(Protocol):
    """A clock, and a way to wait for ports."""

    def now_s(self) -> float:
        """A steady clock."""

    def poller(self, ports: Sequence[Pollable]) -> Poller: ...


class Host(Scheduler, Protocol):
    """A computer with serial ports, and a memory that outlasts a run."""

    def open(self, path: str, baud: int, device: str) -> Port:
        """`device` names it in error messages."""

    def remember(self, path: str, values: dict[str, float], /) -> None:
        """Keeps them for later runs with the device on that port. Never blocks."""

    def recall(self, path: str, /) -> dict[str, float] | None: ...


def arrivals(host: Host, port: Port, duration_s: float) -> Iterator[bytes]:
    """Yields what arrives, until the time is up however much keeps coming."""
    poller = host.poller([port])
    deadline_s = host.now_s() + duration_s
    while (remaining_s := deadline_s - host.now_s()) > 0:
        if poller.poll(remaining_s * 1000):
            yield port.read()


def pause(host: Scheduler, duration_s: float) -> None:
    if duration_s > 0:
        host.poller([]).poll(duration_s * 1000)


def listen(host: Host, port: Port, duration_s: float) -> bytes:
    return b"".join(arrivals(host, port, duration_s))
