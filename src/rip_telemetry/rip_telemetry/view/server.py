"""The page's web server and ROS node. `view` starts it with a listening socket's descriptor."""

import asyncio
import functools
import json
import logging
import socket
import sys
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI
from nicegui import run, ui

from rip_common.errors import RipError
from rip_common.realtime import ExitRequest
from rip_common.ros.process import ros_process, spin_in_background
from rip_telemetry.view.dispatch import Dispatcher, PageRequest
from rip_telemetry.view.guard import guarded
from rip_telemetry.view.node import ViewNode
from rip_telemetry.view.page import LivePage

log = logging.getLogger(__name__)

LINGER_S = 3.0  # long enough for a reload
_POLL_S = 0.25


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    with ros_process() as exit_request:
        try:
            node = ViewNode()
        except RipError as error:  # only a warning, since the stack and `view` both go on
            log.warning("The live page could not start. %s", error)
            sys.exit(1)
        with spin_in_background([node]):
            asyncio.run(_serve(_make_server(node), listener, exit_request))


@functools.cache
def _announce_once() -> None:
    """The demo holds its swing-up back until somebody can see it."""
    print(json.dumps({"page": "ready"}), flush=True)


def _make_server(node: ViewNode) -> uvicorn.Server:
    app = FastAPI(openapi_url=None)
    dispatcher = Dispatcher(node)

    @app.post("/request")
    async def submit(request: PageRequest) -> dict[str, Any]:
        return (await dispatcher.submit(request))._asdict()

    @ui.page("/")
    def page() -> None:
        LivePage(node, _announce_once)

    # NiceGUI makes a process pool that we never use. Any other method starts a helper process.
    run.process_pool_start_method = "fork"
    ui.run_with(
        app,
        title="rip",
        favicon=Path(__file__).with_name("icon.svg").read_text(),
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=10,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    config = uvicorn.Config(
        guarded(app),
        log_level="error",
        proxy_headers=False,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


async def _serve(server: uvicorn.Server, listener: socket.socket, leave: ExitRequest) -> None:
    loop = asyncio.get_running_loop()

    def on_stdin_closed() -> None:
        loop.remove_reader(sys.stdin)
        server.should_exit = True

    loop.add_reader(sys.stdin, on_stdin_closed)
    running = asyncio.create_task(server.serve([listener]))
    state, unwatched_s = server.server_state, 0.0
    while not (running.done() or leave.made or unwatched_s > LINGER_S):
        requests = state.total_requests  # a short connection can fall between two looks
        await asyncio.wait([running], timeout=_POLL_S)
        is_watched = state.connections or state.total_requests != requests
        unwatched_s = 0.0 if is_watched else unwatched_s + _POLL_S
    server.should_exit = True
    await running
