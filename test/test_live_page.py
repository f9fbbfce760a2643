"""The live page in headless Chromium."""

import json
import math
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from functools import partial

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from rip_msgs.msg import State

from bench.page import COUNT_DRAWS
from rip_common.request_queue import EXPIRED, EXPIRY_S
from rip_telemetry.view.feed import WINDOW_S
from scripted_stack import Relay, ScriptedStack

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_MS = 60_000
MARKUP = "<img src=x onerror=alert(1)> ${alert(2)} `{{ 1+1 }}` <b>bold"
# These read what the page draws: the pole in the three.js scene, and the lines in the plots.
PROBES = """() => {
    const drawn = (selector) => {
        const element = document.querySelector(selector);
        return element && getElement(element);
    };
    window.line = (title) =>
        drawn(`.plot:has([data-testid=${title.toLowerCase()}]) .nicegui-echart`)
            ?.chart?.getOption()?.series[0].data ?? [[0, NaN]];
    window.uprightness = () =>
        drawn(".scene")?.scene.getObjectByName("pole")?.matrixWorld.elements[10];
    window.camera = () => drawn(".scene").camera.position.toArray();
    window.latest = (title) => line(title).at(-1)[1];
    window.peak = (title, seconds) =>
        Math.max(...line(title).filter(([s]) => s >= -seconds).map(([, y]) => Math.abs(y)));
}"""

# Drawing in software takes every core, and the rest of the page must work without it anyway.
NO_WEBGL = """const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
    return kind === "2d" ? getContext.call(this, kind, ...rest) : null;
};"""
DESKTOP, PHONE = {"width": 1000, "height": 640}, {"width": 360, "height": 640}

pytestmark = [
    pytest.mark.realtime,
    pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH"),
]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--enable-unsafe-swiftshader"]
        )


@contextmanager
def serving_page(*command):
    """Runs a command, and yields its process with the `port` that it prints."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen([sys.executable, "-m", *command], text=True, **pipes) as process:
        try:
            line = next(line for line in process.stderr if "Live page: " in line)
            process.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", line)[1])
            yield process
        finally:
            if process.poll() is None:
                process.terminate()
            assert "Traceback" not in process.communicate(timeout=60)[1]


def view_in(namespace, *parameters):
    arguments = "--ros-args", "-p", "port:=0", "-r", f"__ns:={namespace}", *parameters
    return serving_page("rip_telemetry.view.listener", *arguments)


@contextmanager
def tab(browser, port, *, webgl=False, **options):
    with browser.new_page(**{"viewport": DESKTOP, **options}) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message))
        page.on("console", lambda line: "Content Security" in line.text and errors.append(line))
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(f"({PROBES})();" + (COUNT_DRAWS if webgl else NO_WEBGL))
        page.goto(f"http://127.0.0.1:{port}")
        yield page
        assert not errors


def new_namespace():
    return f"/page_{uuid.uuid4().hex}"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_state(page, title):
    expect(page.get_by_test_id("state")).to_have_text(title)


def wait_until(page, condition):
    deadline_s = time.monotonic() + PATIENCE_MS / 1000
    while not condition():
        assert time.monotonic() < deadline_s
        page.wait_for_timeout(20)


def wait_for_link(page):
    page.wait_for_function("mayAsk() && performance.now() - link.heardMs < 200")


def set_hidden(page, is_hidden):
    """Playwright keeps every tab in sight. So the browser would draw whatever the page asked."""
    page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        is_hidden,
    )


def draws_during(page, milliseconds):
    page.evaluate("draws = { scene: 0, plots: 0 }")
    page.wait_for_timeout(milliseconds)
    return page.evaluate("draws")


class TestWithAScriptedStack:
    """One stack, server and tab for all of these, joined by a relay."""

    @pytest.fixture(scope="class")
    @staticmethod
    def shared(browser):
        namespace = new_namespace()
        with (
            view_in(namespace) as view,
            closing(ScriptedStack(namespace)) as stack,
            closing(Relay(view.port)) as relay,
            tab(browser, relay.port) as page,
        ):
            yield page, stack, relay, view

    @pytest.fixture(autouse=True)
    def _begin(self, shared):
        self.page, self.stack, self.relay, self.view = shared
        self.relay.restore()
        self.page.set_viewport_size(DESKTOP)
        self.stack.begin()
        self.stack.describe()
        expect_state(self.page, "Waiting")
        expect(button(self.page, "Push")).to_be_enabled()
        wait_for_link(self.page)
        self.page.evaluate("doneMs.clear()")

    def balance(self):
        self.stack.enter(State.BALANCING)
        expect_state(self.page, "Balancing")

    def wait_for_calls(self, *calls):
        wait_until(self.page, lambda: len(self.stack.calls) >= len(calls))
        assert tuple(self.stack.calls) == calls

    def expect_nothing_was_asked(self):
        """A push is the marker: whatever was held back has come before it."""
        wait_for_link(self.page)
        self.page.wait_for_function("inFlight.size === 0")
        button(self.page, "Push").click()
        self.wait_for_calls("plant/push")

    def test_the_server_says_when_the_rig_has_been_drawn(self):
        assert json.loads(self.view.stdout.readline()) == {"page": "ready"}

    def test_parameters_are_dragged_or_typed_and_a_refused_switch_says_why(self):
        self.stack.offer(**{"kp": 26.0, MARKUP: 0.0})
        number = self.page.get_by_label("Value of kp")
        number.fill("-70.25")
        number.press("Enter")
        self.wait_for_calls(("kp", -70.25))
        expect(number).to_have_value("26")  # this stack never changes it
        self.page.get_by_role("slider", name=MARKUP).press("End")
        self.wait_for_calls(("kp", -70.25), (MARKUP, 1.0))
        self.stack.offer()
        self.stack.calls, self.stack.refusal = [], MARKUP
        self.page.get_by_label("Policy file").press_sequentially("my lqr.py\n")
        self.wait_for_calls("my lqr.py")
        expect(self.page.get_by_text(f"Switch failed. {MARKUP}")).to_be_visible()
        self.page.evaluate("dismissNotice()")
        expect(number).to_be_hidden()

    def test_a_stop_outlasts_a_stall(self):
        self.balance()
        self.relay.stall()
        button(self.page, "Stop").click()
        expect(self.page.get_by_text("Stop failed.")).to_be_visible()
        self.page.wait_for_timeout(5000)  # by now the first tries have been given up
        expect(self.page.get_by_text("Stop failed.")).to_be_visible()
        assert not self.stack.calls
        self.relay.restore()
        expect_state(self.page, "Stopped")
        expect(self.page.get_by_text("Stop failed.")).to_be_hidden()

    def test_a_stop_that_the_link_lost_is_sent_again(self):
        self.balance()
        self.relay.stall()
        self.page.keyboard.press("Escape")
        expect(self.page.get_by_text("Stop failed.")).to_be_visible()
        self.relay.drop()
        expect(self.page.get_by_text("Connection lost")).to_be_visible()
        assert not self.stack.calls
        self.relay.restore()
        expect_state(self.page, "Stopped")

    def test_a_failed_stop_stays_over_a_reload_until_it_is_given_up(self):
        self.balance()
        self.stack.refusal = "The loop is busy."
        self.page.keyboard.press("Space")
        self.page.reload()
        expect(self.page.locator("#stop-failed")).to_contain_text("The loop is busy.")
        expect(self.page.get_by_text("Stop failed.")).to_be_visible()
        expect_state(self.page, "Balancing")
        expect(self.page.get_by_test_id("state")).to_have_css("color", "rgb(102, 112, 133)")
        button(self.page, "Give up").click()
        expect(self.page.get_by_test_id("state")).to_have_css("color", "rgb(18, 137, 79)")

    @pytest.mark.parametrize(("frozen", "title"), [("link", "Swing up"), ("server", "Start")])
    def test_a_click_that_was_held_up_moves_nothing(self, frozen, title):
        (server,) = self.view.children()
        freeze, thaw = {
            "link": (self.relay.stall, self.relay.restore),
            "server": (server.suspend, server.resume),
        }[frozen]
        freeze()
        try:
            button(self.page, title).click()
            self.page.wait_for_timeout(1200 * EXPIRY_S)
        finally:
            thaw()
        expect(self.page.get_by_text(f"{title} failed. {EXPIRED.message}")).to_be_visible()
        self.expect_nothing_was_asked()

    def test_enter_behind_the_cover_moves_nothing(self):
        button(self.page, "Swing up").focus()
        self.relay.stall()
        expect(self.page.get_by_text("Connection lost")).to_be_visible()
        self.page.keyboard.press("Enter")
        self.relay.restore()  # at once, so it is not merely too late
        self.expect_nothing_was_asked()

    def test_a_double_click_asks_once(self):
        button(self.page, "Swing up").dblclick(delay=100)
        button(self.page, "Start").click()
        self.wait_for_calls("swing_up", "start")

    def test_the_keyboard_alone_reaches_every_control(self):
        page, press = self.page, self.page.keyboard.press
        button(page, "Stop").focus()
        controls = [button(page, name) for name in ("Swing up", "Start", "Reset")]
        controls += [page.get_by_label("Policy file"), button(page, "Switch")]
        controls += [button(page, name) for name in ("Swing up again", "Push", "Lift", "Fault")]
        for control in controls:
            press("Tab")
            expect(control).to_be_focused()
            expect(control).to_have_css("outline-width", "3px")
        for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
            press(key)
        self.wait_for_calls("imu-silent")
        expect(button(page, "Fault")).to_be_focused()
        for key in ("Enter", "ArrowDown", "Enter"):
            press(key)
        self.wait_for_calls("imu-silent", "plant/clear_faults")

        button(page, "Swing up").focus()
        press("Space")
        expect_state(page, "Stopped")
        press("Enter")  # on a button that is now disabled
        expect(button(page, "Swing up")).to_be_disabled()
        button(page, "Reset").press("Enter")
        expect_state(page, "Waiting")
        assert [call for call in self.stack.calls[2:] if call != "stop"] == ["reset"]

    def test_the_arm_target_takes_every_press_and_a_drag_during_a_move(self):
        page, slider = self.page, self.page.get_by_role("slider")
        self.stack.arm_rad = self.stack.wanted_rad = math.radians(449)
        self.balance()
        expect(slider).to_have_value("89")
        expect(page.get_by_test_id("arm")).to_have_text("89.0°")
        expect(page.get_by_text("+1 turn")).to_be_visible()
        for _ in range(12):
            slider.press("ArrowLeft", delay=40)
        expect(page.get_by_test_id("arm")).to_have_text("77.0°")

        box = slider.bounding_box()
        slider.click(position={"x": 0.58 * box["width"], "y": 20})
        page.mouse.down()
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 20)
        page.wait_for_timeout(1700)  # the first move ends while the handle is held
        page.mouse.up()
        wanted = slider.input_value()
        assert abs(int(wanted)) < 5
        expect(page.get_by_test_id("arm")).to_have_text(f"{wanted}.0°")

    def test_stale_readings_look_stale_in_a_fresh_tab_too(self):
        page = self.page
        expect(page.get_by_test_id("tilt")).to_have_text("0.0°")
        self.stack.has_imu = False
        stale_for_seconds = re.compile(r"No readings for ([2-9]|\d\d) s")
        expect(page.get_by_text(stale_for_seconds)).to_be_visible()
        page.reload()
        expect(page.get_by_text(stale_for_seconds)).to_be_visible()
        expect(page.get_by_test_id("tilt")).to_have_text("–")
        page.wait_for_function("line('Tilt').every(([seconds]) => seconds < -1)")
        expect(page.locator(".scene")).to_have_css("filter", "grayscale(1)")
        self.stack.has_imu = True
        expect(page.get_by_test_id("tilt")).to_have_text("0.0°")
        expect(page.locator(".scene")).to_have_css("filter", "none")

    def test_it_draws_only_what_has_changed_and_nothing_while_hidden(self, browser):
        nothing = {"scene": 0, "plots": 0}
        with tab(browser, self.view.port, webgl=True) as page:
            page.wait_for_function("uprightness() > 0.99 && draws.scene && draws.plots")

            def is_still():
                self.stack.backlog_s = WINDOW_S
                return draws_during(page, 700) == nothing

            wait_until(page, is_still)
            page.locator(".scene").hover()
            page.mouse.wheel(0, 200)
            page.wait_for_function("draws.scene")
            wait_until(page, is_still)
            page.evaluate("dispatchEvent(new Event('resize'))")  # clears the canvas
            page.wait_for_function("draws.scene")

            set_hidden(page, True)
            page.evaluate("window.messages = []; socket.onAny(kind => messages.push(kind)), 0")
            wait_until(page, lambda: is_still() and not page.evaluate("messages.splice(0)"))
            self.stack.enter(State.BALANCING)
            self.stack.wanted_rad = math.radians(30)
            assert draws_during(page, page.evaluate("WATCHDOG_MS") + 200) == nothing
            assert page.evaluate("[messages, isCovered()]") == [[], False]
            expect(page.get_by_test_id("state")).to_have_css("color", "rgb(102, 112, 133)")

            set_hidden(page, False)
            page.wait_for_function("draws.scene && latest('Arm') === 30")
            assert page.evaluate("line('Arm').some(([, y]) => y > 5 && y < 25)")  # the unseen move
            expect(page.get_by_test_id("state")).to_have_css("color", "rgb(18, 137, 79)")

    def test_stop_works_at_once_in_a_tab_that_has_just_been_shown(self):
        self.balance()
        set_hidden(self.page, True)
        self.page.evaluate("socket.disconnect(), null")  # so that no frame can come first
        set_hidden(self.page, False)
        self.page.keyboard.press("Escape")
        wait_until(self.page, lambda: "stop" in self.stack.calls)
        self.page.evaluate("socket.sendBuffer = [], socket.connect(), null")  # the report is lost
        expect_state(self.page, "Stopped")

    def test_on_a_phone_the_state_and_stop_stay_in_sight(self):
        page = self.page
        page.set_viewport_size(PHONE)
        page.locator(".health").scroll_into_view_if_needed()
        assert page.evaluate("scrollY") > 300
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        for part in (page.get_by_test_id("state"), button(page, "Stop")):
            expect(part).to_be_in_viewport(ratio=1)

    def test_text_stays_text(self):
        page = self.page
        self.stack.describe(MARKUP, mock=False, holds_arm=False)
        self.stack.enter(State.WAITING, f"</script>{MARKUP}")
        self.stack.refusal = self.stack.warning = MARKUP
        expect(page.locator(".node")).to_have_text([f"policy: {MARKUP}"])
        page.reload()  # the text is now part of the first response too
        expect(page.get_by_test_id("cause")).to_have_text(f"</script>{MARKUP}")
        expect(page.locator(".about")).to_contain_text(f"Real rig · {MARKUP}")
        expect(button(page, "Push")).to_have_count(0)
        expect(page.get_by_role("slider")).to_have_count(0)
        wait_for_link(page)
        button(page, "Swing up").click()
        expect(page.get_by_role("alert")).to_contain_text(f"Swing up failed. {MARKUP}")


def test_a_page_by_itself_finds_a_later_stack_and_says_when_it_is_gone(browser):
    namespace = new_namespace()
    with (
        view_in(new_namespace(), "-p", "any_namespace:=true") as view,
        tab(browser, view.port) as page,
    ):
        expect_state(page, "Connecting")
        with closing(ScriptedStack(namespace, "servo")) as drivers:
            expect_state(page, "Drivers only")
            expect(page.locator(".about")).to_have_text(namespace)
            button(page, "Stop").click()
            wait_until(page, lambda: "stop" in drivers.calls)
            wait_for_link(page)
            button(page, "Reset").click()
            wait_until(page, lambda: "reset" in drivers.calls)
            expect(button(page, "Swing up")).to_have_count(0)

        page.keyboard.press("Escape")
        expect(page.get_by_text("Stop failed.")).to_be_visible()
        expect_state(page, "No signal")
        expect(button(page, "Reset")).to_be_disabled()
        expect(button(page, "Stop")).to_be_enabled()
        view.terminate()
        expect(page.get_by_text("Connection lost")).to_be_visible()


def swipe(page, points):
    touch = page.context.new_cdp_session(page)
    for index, (x, y) in enumerate(points):
        kind = "touchMove" if index else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def ask_until(page, title, condition, ask=lambda: None):
    """Waits for a state and a JavaScript condition.

    A busy computer may drop the pole, or let a request expire, so both are tried again.
    """
    state = page.get_by_test_id("state")
    deadline_s, ask_s = time.monotonic() + PATIENCE_MS / 1000, -math.inf
    while not (state.text_content() == title and page.evaluate(condition)):
        assert time.monotonic() < deadline_s, (
            f"{condition}: {page.get_by_role('status').all_inner_texts()}"
        )
        if state.text_content() == "Waiting":
            button(page, "Lift").click(force=True)  # the demo's own hand may just have won
            page.wait_for_timeout(1500)
        elif time.monotonic() > ask_s:
            ask()
            ask_s = time.monotonic() + 5
        page.wait_for_timeout(100)


def test_the_demo_can_be_watched_pushed_steered_and_stopped(browser):
    command = "rip_cli", "demo", "--lift", "--seconds", "170", "--namespace", new_namespace()
    with (
        serving_page(*command) as demo,
        tab(browser, demo.port, webgl=True, viewport=PHONE, has_touch=True) as page,
    ):
        ask_until(page, "Balancing", "uprightness() > 0.99 && peak('Tilt', 0.5) < 0.7")
        camera = page.evaluate("camera()")
        swipe(page, [(180, y) for y in range(330, 150, -20)])
        page.wait_for_function("scrollY > 50")
        assert page.evaluate("camera()") == pytest.approx(camera)
        push = button(page, "Push").click
        ask_until(page, "Balancing", f"peak('Tilt', Date.now() / 1000 - {time.time()}) > 1.2", push)

        start_deg = page.evaluate("latest('Arm')")
        slider = page.get_by_role("slider")
        steer = partial(
            slider.click, position={"x": 0.75 * slider.bounding_box()["width"], "y": 20}
        )
        ask_until(page, "Balancing", f"Math.abs(latest('Arm') - {start_deg}) > 25", steer)

        button(page, "Stop").click()
        expect_state(page, "Stopped")
        # The hinge's friction can hold a well-balanced pole up.
        ask_until(page, "Stopped", "uprightness() < 0 && peak('Command', 0.2) === 0", push)
        button(page, "Swing up again").click()
        page.wait_for_function("peak('Command', 0.5) > 1")
        page.keyboard.press("Space")  # with the focus still on that button
        expect_state(page, "Stopped")
        button(page, "Reset").click()
        expect_state(page, "Waiting")

        button(page, "Fault").click()
        page.get_by_text("servo-alert").click()
        expect(page.get_by_test_id("cause")).to_contain_text("overload")
