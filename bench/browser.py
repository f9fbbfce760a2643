"""A headless Chromium, and the programs whose page it opens."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
from websockets.sync.client import ClientConnection, connect

from rip_common.errors import RipError

PAGE_ADDRESS = r"http://\S+"
PAGE_STATE = "document.querySelector('.state')?.textContent"


@contextmanager
def running(*command: str, until: str) -> Iterator[tuple[psutil.Popen, str]]:
    """Yields the process, and the first match of `until` on its stderr."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, stdin=subprocess.DEVNULL, **pipes) as process:
        try:
            for line in process.stderr:
                if found := re.search(until, line):
                    break
            else:
                raise RipError(f"{' '.join(command)} ended early. Run it to see why.")
            threading.Thread(target=deque, args=(process.stderr, 0), daemon=True).start()
            yield process, found[0]
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()


@contextmanager
def chromium() -> Iterator[tuple[psutil.Popen, ClientConnection]]:
    if not (program := shutil.which("chromium")):
        raise RipError("There is no chromium on PATH. Install it.")
    flags = ["--headless", "--remote-debugging-port=0", "--window-size=1280,900"]
    flags += ["--enable-unsafe-swiftshader", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", *["--no-sandbox"] * (os.geteuid() == 0)]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        running(program, *flags, f"--user-data-dir={profile}", until=r"ws://\S+") as (app, url),
        connect(url, max_size=None, proxy=None) as browser,
    ):
        yield app, browser


class Tab:
    """Over the bare DevTools protocol, since a tab that Playwright drives is never hidden."""

    def __init__(self, browser: ClientConnection) -> None:
        self._browser, self._session = browser, {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **target, flatten=True)
        self.send("Page.enable")

    def send(self, method: str, **params: object) -> Any:
        self._browser.send(
            json.dumps({"id": 1, "method": method, "params": params, **self._session})
        )
        return next(reply for reply in map(json.loads, self._browser) if "id" in reply)["result"]

    def evaluate(self, script: str) -> Any:
        reply = self.send("Runtime.evaluate", expression=script, returnByValue=True)
        return reply["result"].get("value")
