"""The live page's port, among the things that a supervisor waits on."""

import selectors
from collections.abc import Callable

from rip_telemetry.view import listener


class PagePort:
    """Has the page's server started when a browser comes. It is given the socket's descriptor."""

    def __init__(
        self, selector: selectors.BaseSelector, start_server: Callable[[int], None]
    ) -> None:
        self._selector, self._start_server = selector, start_server
        self._socket = listener.listen(listener.DEFAULT_PORT)
        self.announcement = listener.announcement(self._socket)
        self.await_browser(has_failed=False)

    def await_browser(self, *, has_failed: bool) -> None:
        """Call whenever the server has ended."""
        if has_failed:
            listener.turn_away(self._socket)
        self._selector.register(self._socket, selectors.EVENT_READ, self._on_browser)

    def close(self) -> None:
        if self._socket in self._selector.get_map():
            self._selector.unregister(self._socket)
        self._socket.close()

    def _on_browser(self) -> None:
        self._selector.unregister(self._socket)
        self._start_server(self._socket.fileno())
