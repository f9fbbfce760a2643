"""Lays the page out, and keeps it up to date."""

import html
import json
import math
import time
from collections.abc import Callable
from pathlib import Path

from nicegui import ui

from rip_common.faults import Code
from rip_common.signals import State
from rip_telemetry.view.controls import ControlPanel, settled_target_deg, stop_button
from rip_telemetry.view.dispatch import StackLink
from rip_telemetry.view.feed import ControllerStatus, Feed
from rip_telemetry.view.health import HealthPanel
from rip_telemetry.view.plots import ARM, COMMAND, TILT, RollingPlot
from rip_telemetry.view.scene import FRAME_RATE_HZ, RigScene

_PANEL_PERIOD_S = 0.15
_HEALTH_PERIOD_S = 1.0
_PAINT_TIMEOUT_S = 1.0
_FRAMES_TO_DRAW = 10  # the browser loads a scene's parts one after another
_TORQUE_REMARK = "a torque: this is the measured speed"
# Outside NiceGUI's elements, since it is needed most when the server is gone.
_STOP_FAILED = """<div id="stop-failed" role="alert" hidden>
<p><b>Stop failed.</b> <span class="reason"></span>
The page keeps trying. If the arm is moving, cut the servo's power.</p>
<button>Give up</button></div>"""


class LivePage:
    """One browser tab. It calls `on_drawn` once, when the browser has painted the rig."""

    def __init__(self, stack: StackLink, on_drawn: Callable[[], None]) -> None:
        self._stack, self._on_drawn = stack, on_drawn
        self._scene: RigScene | None = None
        self._urdf, self._scene_frames = "", 0
        self._panels_due_s = self._health_due_s = 0.0

        ui.add_css(Path(__file__).with_name("page.css"))
        ui.add_head_html(f'<meta name="namespace" content="{html.escape(stack.feed.namespace)}">')
        for script in ("page.js", "tuning.js"):
            ui.add_head_html(f"<script>{Path(__file__).with_name(script).read_text()}</script>")
        ui.add_body_html(_STOP_FAILED)
        with ui.element("header").classes("bar"):
            ui.label("rip").classes("brand")
            self._about = ui.label().classes("about")
            stop_button()
        with ui.element("div").classes("panels") as self._panels:
            with ui.element("section").classes("card stage"):
                self._banner = _Banner()
                with ui.element("div").classes("view"):
                    self._scene_slot = ui.element("div").classes("scene-slot")
                    self._staleness = ui.label().classes("staleness")
                self._controls_slot = ui.element("div").classes("controls")
            with ui.element("div").classes("side"):
                self._plots = [RollingPlot(signal) for signal in (TILT, ARM, COMMAND)]
                self._health = HealthPanel()
        self._build_rig(stack.feed)
        self._show(stack.feed, time.monotonic())
        timer = ui.timer(1 / FRAME_RATE_HZ, self._next_frame)
        ui.on("visibility", lambda event: timer.activate() if event.args else timer.deactivate())

    async def _next_frame(self) -> None:
        feed, now_s = self._stack.feed, time.monotonic()
        is_loading = (
            self._scene and not feed.stale_s(now_s) and self._scene_frames < _FRAMES_TO_DRAW
        )
        if not (self._show(feed, now_s) or is_loading):
            return
        frame = {
            "clockS": now_s,
            "namespace": feed.namespace,
            "targetDeg": settled_target_deg(feed.ticks),
            "sliders": [slider._asdict() for slider in feed.sliders],
        }
        # The browser sets the pace, so a slow one never falls behind.
        try:
            script = f"nextFrame({json.dumps(frame)})"
            is_painted = await ui.run_javascript(script, timeout=_PAINT_TIMEOUT_S)
        except TimeoutError:
            return
        if is_loading and is_painted:
            self._scene_frames += 1
            if self._scene_frames == _FRAMES_TO_DRAW:
                self._on_drawn()

    def _show(self, feed: Feed, now_s: float) -> bool:
        """False if there was nothing to send. The panels' turn counts, as the link's heartbeat."""
        if (feed.namespace, feed.run) != self._built:
            self._build_rig(feed)
        ticks, has_moved = feed.ticks, False
        if self._scene and len(ticks):
            has_moved = self._scene.pose(arm=ticks["arm_rad"][-1], pole=ticks["pole_rad"][-1])
        if are_panels_due := now_s >= self._panels_due_s:
            self._panels_due_s = now_s + _PANEL_PERIOD_S
            status, stale_s = feed.live_status(now_s), feed.stale_s(now_s)
            self._banner.show(status, feed.has_gone_silent(now_s))
            self._controls.show(status)
            self._show_staleness(stale_s)
            for plot in self._plots:
                plot.show(ticks, stale_s)
        if now_s >= self._health_due_s:
            self._health_due_s = now_s + _HEALTH_PERIOD_S
            self._health.show(feed, now_s)
        return has_moved or are_panels_due

    def _show_staleness(self, stale_s: float) -> None:
        if math.isinf(stale_s):
            text = "No readings."
        else:
            text = f"No readings for {stale_s:.0f} s. This is the last pose." if stale_s else ""
        if text != self._staleness.text:
            self._staleness.text = text
            self._panels.classes(replace="panels stale" if stale_s else "panels")

    def _build_rig(self, feed: Feed) -> None:
        self._built = namespace, run = feed.namespace, feed.run
        about = []
        if run:
            about += ["Simulated rig" if run.use_mock_hardware else "Real rig", run.policy_name]
        self._about.text = " · ".join(filter(None, [*about, namespace.rstrip("/")]))
        if not (run and self._scene and run.urdf == self._urdf):  # a switch keeps the camera
            with self._scene_slot.clear():
                self._scene, self._urdf = (RigScene(run.urdf), run.urdf) if run else (None, "")
        with self._controls_slot.clear():
            self._controls = ControlPanel(run)
        self._plots[-1].remark = _TORQUE_REMARK if run and run.commands_torque else ""
        self._panels_due_s = 0.0


class _Banner:
    """The state, and its cause in words."""

    def __init__(self) -> None:
        with ui.element("div").classes("banner").props("role=status") as self._box:
            self._title = ui.label().classes("state").props("data-testid=state")
            self._cause = ui.label().classes("cause").props("data-testid=cause")
            self._counts = ui.label().classes("caption counts")

    def show(self, status: ControllerStatus | None, has_gone_silent: bool) -> None:
        self._counts.visible = bool(status and status.state is not None)
        if status and status.state is None:
            title, cause = "Drivers only", status.cause
        elif status and status.state is not None:
            is_stopped = status.state is State.FAULT and status.code == Code.STOP_REQUESTED
            title = "Stopped" if is_stopped else status.state.label.capitalize()
            cause = status.cause
            self._counts.text = f"Falls {status.falls} · Faults {status.faults}"
        elif has_gone_silent:
            title = "No signal"
            cause = "The stack has ended or is frozen, so nothing here is live. See its terminal."
        else:
            title, cause = "Connecting", "Looking for a stack. Start one with rip demo or rip run."
        if title != self._title.text:
            self._box.classes(replace=f"banner {title.lower().replace(' ', '-')}")
        self._title.text, self._cause.text = title, cause
