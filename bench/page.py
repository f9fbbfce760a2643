"""Measures what the live page costs the browser and its server: balancing, hidden and at rest."""

import argparse
import base64
import os
import sys
import time
from pathlib import Path

import psutil
import rclpy
from std_srvs.srv import Trigger

from bench.browser import PAGE_ADDRESS, PAGE_STATE, Tab, chromium, running
from bench.tables import print_table
from rip_common.errors import exit_on_error
from rip_telemetry.view.feed import WINDOW_S

_NAMESPACE = f"/page_{os.getpid()}"
# Each drawing of the scene or of a plot begins by clearing its canvas.
COUNT_DRAWS = """window.draws = { scene: 0, plots: 0 };
for (const [kind, context, method] of [
    ["scene", WebGL2RenderingContext, "clear"], ["plots", CanvasRenderingContext2D, "clearRect"],
]) {
    const clear = context.prototype[method];
    context.prototype[method] = function (...rest) { draws[kind]++; clear.apply(this, rest); };
}"""


def _call(*services: str) -> None:
    rclpy.init()
    node = rclpy.create_node("bench", namespace=_NAMESPACE)
    for service in services:
        client = node.create_client(Trigger, service)
        client.wait_for_service()
        rclpy.spin_until_future_complete(node, client.call_async(Trigger.Request()))
    rclpy.shutdown()


def _row(tab: Tab, groups: list[list[psutil.Process]], seconds: float) -> list[str]:
    def totals() -> list[float]:
        cpu_s = [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]
        return [*cpu_s, *tab.evaluate("[draws.scene, draws.plots]")]

    before = totals()
    time.sleep(seconds)
    browser, server, *draws = ((b - a) / seconds for a, b in zip(before, totals(), strict=True))
    name = f"{tab.evaluate(PAGE_STATE)}, {tab.evaluate('document.visibilityState')}"
    return [name, f"{100 * browser:.1f} %", f"{100 * server:.1f} %", *(f"{n:.1f}" for n in draws)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="for each row")
    parser.add_argument("--pictures", type=Path, help="a folder for screenshots")
    arguments = parser.parse_args()
    demo_command = "-m", "rip_cli", "demo", "--lift", "--seconds", "600", "--namespace", _NAMESPACE
    with (
        exit_on_error(),
        running(sys.executable, *demo_command, until=PAGE_ADDRESS) as (demo, address),
        chromium() as (app, browser),
    ):
        blank, page = Tab(browser), Tab(browser)
        page.send("Page.addScriptToEvaluateOnNewDocument", source=COUNT_DRAWS)
        page.send("Page.navigate", url=address)
        while page.evaluate(PAGE_STATE) != "Balancing":
            time.sleep(0.5)
        server = [p for p in demo.children(True) if "rip_telemetry.view" in p.cmdline()]
        rows = []

        def measure(name: str, front: Tab, settle_s: float) -> None:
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
