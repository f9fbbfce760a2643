"""Measures what the live page costs the browser and its server: balancing, hidden and at rest."""

import argparse
import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import rclpy
from std_srvs.srv import Trigger
from websockets.sync.client import ClientConnection, connect

from bench.tables import print_table
from rip_telemetry.view.feed import WINDOW_S

_NAMESPACE = f"/page_{os.getpid()}"
_STATE = "document.querySelector('.state')?.textContent"
# Each drawing of the scene or of a plot begins by clearing its canvas.
COUNT_DRAWS = """window.draws = { scene: 0, plots: 0 };
for (const [kind, context, method] of [
    ["scene", WebGL2RenderingContext, "clear"], ["plots", CanvasRenderingContext2D, "clearRect"],
]) {
    const clear = context.prototype[method];
    context.prototype[method] = function (...rest) { draws[kind]++; clear.apply(this, rest); };
}"""


@contextmanager
def _running(*command: str, until: str) -> Iterator[tuple[psutil.Process, str]]:
    """Yields the process, and the first match of `until` on its stderr."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            found = next(
                match for line in process.stderr or () if (match := re.search(until, line))
            )
            yield psutil.Process(process.pid), found[0]
        finally:
            process.terminate()


def _call(*services: str) -> None:
    rclpy.init()
    node = rclpy.create_node("bench", namespace=_NAMESPACE)
    for service in services:
        client = node.create_client(Trigger, service)
        client.wait_for_service()
        rclpy.spin_until_future_complete(node, client.call_async(Trigger.Request()))
    rclpy.shutdown()


class _Tab:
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


def _row(tab: _Tab, groups: list[list[psutil.Process]], seconds: float) -> list[str]:
    def totals() -> list[float]:
        cpu_s = [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]
        return [*cpu_s, *tab.evaluate("[draws.scene, draws.plots]")]

    before = totals()
    time.sleep(seconds)
    browser, server, *draws = ((b - a) / seconds for a, b in zip(before, totals(), strict=True))
    name = f"{tab.evaluate(_STATE)}, {tab.evaluate('document.visibilityState')}"
    return [name, f"{100 * browser:.1f} %", f"{100 * server:.1f} %", *(f"{n:.1f}" for n in draws)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="for each row")
    parser.add_argument("--pictures", type=Path, help="a folder for screenshots")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium") or sys.exit("There is no chromium on PATH. Install it.")
    demo_command = "-m", "rip_cli", "demo", "--lift", "--seconds", "600", "--namespace", _NAMESPACE
    flags = ["--headless", "--remote-debugging-port=0", "--window-size=1280,900"]
    flags += ["--enable-unsafe-swiftshader", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", *["--no-sandbox"] * (os.geteuid() == 0)]
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        _running(sys.executable, *demo_command, until=r"http://\S+") as (demo, address),
        _running(chromium, *flags, f"--user-data-dir={profile}", until=r"ws://\S+") as (app, url),
        connect(url, max_size=None, proxy=None) as browser,
    ):
        blank, page = _Tab(browser), _Tab(browser)
        page.send("Page.addScriptToEvaluateOnNewDocument", source=COUNT_DRAWS)
        page.send("Page.navigate", url=address)
        while page.evaluate(_STATE) != "Balancing":
            time.sleep(0.5)
        server = [p for p in demo.children(True) if "rip_telemetry.view.server" in p.cmdline()]
        rows = []

        def measure(name: str, front: _Tab, settle_s: float) -> None:
            front.send("Page.bringToFront")
            time.sleep(settle_s)
            if arguments.pictures and front is page:
                picture = base64.b64decode(page.send("Page.captureScreenshot")["data"])
                (arguments.pictures / f"{name}.png").write_bytes(picture)
            rows.append(_row(page, [[app, *app.children(True)], server], arguments.seconds))

        measure("balancing", page, 5)
        measure("hidden", blank, 1)
        _call("stop", "plant/hang")
        time.sleep(WINDOW_S)  # until the fall has left the plots
        measure("at-rest", page, 2)
    print_table(["Tab", "Browser's CPU", "Server's CPU", "3D draws a second", "Plot draws"], rows)


if __name__ == "__main__":
    main()
