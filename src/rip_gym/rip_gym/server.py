"""Carries out a caller's requests on the control thread, between two steps of the loop."""

from collections.abc import Callable

from gymnasium.error import ResetNeeded

from rip_common.errors import RipError
from rip_gym.channel import Channel, Reply, Request
from rip_gym.options import in_python_terms
from rip_gym.session import LoopSession

_END = Request("end")


class Server:
    def __init__(self, channel: Channel, must_end: Callable[[], bool]) -> None:
        self._channel, self._must_end = channel, must_end
        self._request: Request | None = None

    def pending(self) -> str:
        """The name of the next request, if any. A newer one means that the older was given up."""
        if self._must_end():
            self._request = _END
        elif self._request != _END and self._channel.is_readable:
            self._request = self._channel.receive() or _END
        return self._request.name if self._request else ""

    def serve(self, session: LoopSession) -> None:
        """Until the caller is gone, or it must end."""
        while self.pending() != _END.name:
            request, self._request = self._request, None
            if not request:
                session.idle()
                continue
            try:
                result = getattr(session, request.name)(*request.arguments)
            except KeyboardInterrupt:  # by the next request
                continue
            except RipError as error:
                result = in_python_terms(error)
            except ResetNeeded as error:
                result = error
            self._channel.send(Reply(result, request.number))
