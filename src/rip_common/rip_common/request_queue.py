"""Requests from other threads, held for the thread that drives the arm.

A stop always wins, and any other request expires: nothing moves long after it was asked for.
"""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

EXPIRY_S = 1.0
STALL_S = 0.012  # longer than a loop ever sleeps
# Requests that piled up while the whole process was frozen look new, and come in any order.
_FROZEN_S, _BACKLOG_S, _SHORT_BACKLOG_S = 0.9, 0.5, 0.03


class Response(NamedTuple):
    """The answer to a request, as `std_srvs/Trigger` gives it."""

    success: bool
    message: str


Handler = Callable[[], Response]

EXPIRED = Response(False, "The request waited too long, and has expired. Ask again.")
_OVERRULED = Response(False, "A stop came at the same time, and a stop wins. Ask again.")


class _Request(NamedTuple):
    handler: Handler
    made_s: float
    is_stop: bool
    response: Future[Response]


class RequestQueue:
    def __init__(self, now_s: Callable[[], float]) -> None:
        self.pending: deque[_Request] = deque()
        self._now_s = now_s
        self._resumed_s = self._expired_until_s = self._overruled_until_s = -math.inf

    def put(
        self, handler: Handler, *, is_stop: bool = False, made_s: float | None = None
    ) -> Future[Response]:
        """From any thread. `made_s` is now, unless the sender knows better."""
        made_s = self._now_s() if made_s is None else made_s
        request = _Request(handler, made_s, is_stop, Future())
        self.pending.append(request)
        return request.response

    def note_stall(self, start_s: float, end_s: float) -> None:
        self._resumed_s = end_s
        if end_s - start_s > _FROZEN_S:
            self._expired_until_s = end_s + _BACKLOG_S

    def serve(self, awake_s: float) -> None:
        """`awake_s` is when the caller last read the clock."""
        batch = [self.pending.popleft() for _ in range(len(self.pending))]
        now_s = self._now_s()
        if now_s - awake_s > STALL_S:
            self.note_stall(awake_s, now_s)
        has_stop = any(request.is_stop for request in batch)
        if has_stop and now_s - self._resumed_s < _SHORT_BACKLOG_S:
            self._overruled_until_s = now_s + _SHORT_BACKLOG_S
        for handler, made_s, is_stop, response in batch:
            if is_stop:
                response.set_result(handler())
            elif has_stop or now_s < self._overruled_until_s:
                response.set_result(_OVERRULED)
            elif now_s - made_s > EXPIRY_S or now_s < self._expired_until_s:
                response.set_result(EXPIRED)
            else:
                response.set_result(handler())
