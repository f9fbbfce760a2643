"""The user's leave to change settings and move the arm, which a stop or a stall withdraws."""

from collections.abc import Callable, Sequence

from rip_common.errors import RipError
from rip_common.ports import Host, Pollable, Poller
from rip_common.request_queue import EXPIRY_S

_LONGEST_WAIT_MS = 100


class Permit:
    """The user's leave to act, which is also a `Host`.

    Drivers that are given it read its clock at least ten times a second, so it sees a
    suspension wherever that falls, even in a long wait for a reply.
    """

    def __init__(self, host: Host, stop_requested: Callable[[], object]) -> None:
        self.open, self.remember, self.recall = host.open, host.remember, host.recall
        self._host = host
        self._stop_requested = stop_requested
        self._awake_s = host.now_s()
        self._has_expired = False

    def now_s(self) -> float:
        now_s = self._host.now_s()
        self._has_expired |= now_s - self._awake_s >= EXPIRY_S
        self._awake_s = now_s
        return now_s

    def poller(self, ports: Sequence[Pollable]) -> Poller:
        return _ShortWaits(self._host.poller(ports))

    def is_withdrawn(self) -> bool:
        self.now_s()
        return bool(self._stop_requested()) or self._has_expired

    def require(self) -> None:
        """Call before every lasting change and every motion."""
        if self.is_withdrawn():
            self.require_unexpired()
            raise KeyboardInterrupt

    def require_unexpired(self) -> None:
        if self._has_expired:
            raise RipError(
                "This program was suspended, or the computer stalled, so it moves nothing more. "
                "Run it again."
            )


class _ShortWaits:
    def __init__(self, poller: Poller) -> None:
        self._poller = poller

    def poll(self, timeout_ms: float, /) -> list[tuple[int, int]]:
        return self._poller.poll(min(timeout_ms, _LONGEST_WAIT_MS))
