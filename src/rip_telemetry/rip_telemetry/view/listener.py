"""Holds the page's port, so that its server need run only while a browser is there.

`rip run` does that in its own process, and a launch file by `main`. Keep the imports light.
"""

import errno
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from rip_common.errors import RipError, exit_on_error

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8750
LAST_PORT = 65535
_SHUTDOWN_S = 1.0
_UNAVAILABLE = (
    b"HTTP/1.0 503 Service Unavailable\r\nContent-Type: text/plain\r\n\r\n"
    b"The live page could not start; the terminal says why. Reload to try again.\n"
)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, lambda *_: sys.exit())
    with exit_on_error(), listen(wanted_port(sys.argv[1:])) as listener:
        print(announcement(listener), file=sys.stderr, flush=True)
        while True:
            select.select([listener], [], [])
            if not _serve_until_unwatched(listener):
                turn_away(listener)


def announcement(listener: socket.socket) -> str:
    return f"Live page: http://{LOOPBACK}:{listener.getsockname()[1]}"


def wanted_port(ros_arguments: Sequence[str]) -> int:
    """The `port` parameter. ROS is started to find it only if it may be in a parameter file."""
    text = str(DEFAULT_PORT)
    if "--params-file" in ros_arguments:
        command = [sys.executable, "-m", "rip_telemetry.view.node", *ros_arguments]
        asked = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if asked.returncode:
            sys.exit(asked.returncode)
        return int(asked.stdout.split()[-1])
    for argument in ros_arguments:
        name, _, value = argument.partition(":=")
        if name in ("port", "view:port"):
            text = value
    if not (text.isdecimal() and len(text) <= 5 and int(text) <= LAST_PORT):
        raise RipError(f"The live page cannot use port {text!r}. Give 0 to {LAST_PORT}.")
    return int(text)


def listen(first_port: int) -> socket.socket:
    """On the first free port from this one on; 0 is any."""
    for port in range(first_port, LAST_PORT + 1):
        try:
            return socket.create_server((LOOPBACK, port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise RipError(
                    f"The live page cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
                    "Choose another port."
                ) from error
    raise RipError(f"Every port from {first_port} on is busy. Give the live page a lower one.")


def _serve_until_unwatched(listener: socket.socket) -> bool:
    """False if the server failed."""
    descriptor = listener.fileno()
    command = [sys.executable, "-m", "rip_telemetry.view", str(descriptor), *sys.argv[1:]]
    # It ends when its stdin closes, so it cannot outlive this process. It has a session of its
    # own so that Ctrl-C does not break into its imports.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, pass_fds=[descriptor], start_new_session=True
    ) as server:
        try:
            return server.wait() == 0
        finally:
            with suppress(subprocess.TimeoutExpired):
                server.communicate(timeout=_SHUTDOWN_S)
            server.kill()


def turn_away(listener: socket.socket) -> None:
    """Left waiting, the browser would start a failing server again and again. Never waits."""
    listener.setblocking(False)
    with suppress(OSError), listener.accept()[0] as browser:
        browser.recv(65536, socket.MSG_DONTWAIT)  # it has had all of the server's start to ask
        browser.send(_UNAVAILABLE, socket.MSG_DONTWAIT)


if __name__ == "__main__":
    main()
