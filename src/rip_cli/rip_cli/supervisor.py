"""Starts a stack's processes, relays what they say, and ends them in the safe order."""

import contextlib
import json
import math
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rip_bringup.wiring import Process
from rip_cli.keyboard import Keyboard
from rip_cli.page_port import PagePort
from rip_cli.terminal import Terminal
from rip_common.errors import ERROR_PREFIX, RipError
from rip_common.realtime import ExitRequest, end_with_parent
from rip_common.supervision import request_line

_GRACE_S = 5.0
_LOOK_S = 0.2
_KEYS = "Keys: space stops, r resets, Shift-U swings up, Shift-B balances a standing pole, q quits."
_WITHOUT_KEYS = "Stop with Ctrl-C or kill, on the live page, or by the service `stop`."
_KEY_REQUESTS = {"r": "reset", "U": "swing_up", "B": "start"}
_CONTROLLERS = ("composed", "policy", "tick_logger")
# The servo hears of a stop for itself, in case the policy's process is stuck.
_LISTENERS = {"stop": ("composed", "policy", "servo"), "reset": ("composed", "policy", "servo")}


class Supervisor:
    def __init__(self, terminal: Terminal, swing_up_within_s: float = math.inf) -> None:
        """With `swing_up_within_s`, it asks for one then, or as soon as the page is open."""
        self._terminal = terminal
        self._exit_request = ExitRequest(drives_arm=True)
        self._selector = selectors.PollSelector()
        self._keyboard = Keyboard(terminal.say, _KEYS, _WITHOUT_KEYS)
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._errors: dict[str, str] = {}  # each process's first, in the order in which they came
        self._page: PagePort | None = None
        self._is_stopping = False
        self._swing_up_s = time.monotonic() + swing_up_within_s
        self._keys_read_s = -math.inf
        self.verdict: dict[str, Any] = {}  # the controller's own latest
        self.figures: dict[str, Any] = {}  # the monitor's latest
        self.ended_early: list[str] = []

    def run(self, stack: list[Process], namespace: str, environment: dict[str, str]) -> None:
        """Returns when a signal or an essential process ends the stack. Raises if one failed."""
        alarm, ringer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ringer)  # or a signal would wait for the next look
        self._selector.register(alarm, selectors.EVENT_READ, partial(os.read, alarm, 4096))
        try:
            for process in stack:
                start = partial(self._start, process, namespace, environment)
                self._hold_page_port(start) if process.executable == "view" else start()
            self._watch([process for process in stack if process.executable != "view"])
        finally:
            self._is_stopping = True
            if self._page:
                self._page.close()
            for last in (False, True):
                names = [process.executable for process in stack if process.stops_last == last]
                self._stop([self._children[name] for name in names if name in self._children])
            self._keyboard.close()
            self._exit_request.stand_down()
        # Several processes may trip over one mistake, and once is enough to hear of it.
        if self._errors:
            raise RipError(next(iter(self._errors.values())))

    def _hold_page_port(self, start_server: Callable[[int], None]) -> None:
        try:
            self._page = PagePort(self._selector, start_server)
            self._terminal.say(self._page.announcement)
        except RipError as error:
            self._terminal.say(f"warning: {error}")

    def _start(
        self, process: Process, namespace: str, environment: dict[str, str], *sockets: int
    ) -> None:
        command = [sys.executable, "-m", process.module, *map(str, sockets)]
        command += ["--ros-args", "-r", f"__ns:={namespace}"]
        for name, value in process.parameters.items():
            # JSON is YAML, and keeps a path such as "1" or "a: b" a string.
            command += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        child = self._children[process.executable] = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=process.descriptors + sockets,
            start_new_session=True,  # the terminal's signals come to us alone
            preexec_fn=end_with_parent,
        )
        on_log = partial(self._on_log, process.executable)
        on_output = partial(self._on_report, process.executable)
        assert child.stdin
        os.set_blocking(child.stdin.fileno(), False)
        for pipe, on_line in ((child.stdout, on_output), (child.stderr, on_log)):
            assert pipe
            reader = partial(self._read_lines, pipe.fileno(), bytearray(), on_line)
            self._selector.register(pipe, selectors.EVENT_READ, reader)

    def _watch(self, running: list[Process]) -> None:
        while (running or self._page) and not self._exit_request.made:
            self._take_keys()
            self._relay(0 if self._exit_request.made else _LOOK_S)  # q must not wait
            self._follow_page()
            for process in running.copy():
                name = process.executable
                code = self._children[name].poll()
                if code is None:
                    continue
                self._relay(0)
                running.remove(process)
                how = f"signal {-code}" if code < 0 else f"exit code {code}"
                if process.is_essential:
                    # Only the loop ends by itself, after --seconds.
                    if code or name not in _CONTROLLERS:
                        died = f"The {name} process died ({how}). Start again."
                        self._errors.setdefault(name, died)
                    return
                self.ended_early.append(name)
                cause = self._errors.pop(name, "")
                self._terminal.say(f"warning: The {name} process ended ({how}). {cause}")

    def _follow_page(self) -> None:
        if self._page and (server := self._children.get("view")) and server.poll() is not None:
            self._relay(0)
            del self._children["view"]
            if cause := self._errors.pop("view", ""):
                self._terminal.say(f"warning: {cause}")
            self._page.await_browser(has_failed=server.returncode != 0)

    def _stop(self, children: list[subprocess.Popen[bytes]]) -> None:
        for child in children:
            child.terminate()
            child.send_signal(signal.SIGCONT)
        deadline_s = time.monotonic() + _GRACE_S
        while any(child.poll() is None for child in children) and time.monotonic() < deadline_s:
            self._relay(0.02)
        for child in children:
            child.kill()
            child.wait()
        self._relay(0)

    def _relay(self, timeout_s: float) -> None:
        wants_keys = bool(self._keyboard.is_ours) and not self._is_stopping
        if wants_keys and 0 not in self._selector.get_map():
            self._selector.register(0, selectors.EVENT_READ, lambda: None)
        elif not wants_keys and 0 in self._selector.get_map():
            self._selector.unregister(0)
        for key, _ in self._selector.select(timeout_s):
            key.data()

    def _read_lines(
        self, descriptor: int, pending: bytearray, on_line: Callable[[str], None]
    ) -> None:
        data = os.read(descriptor, 65536)
        if not data:
            self._selector.unregister(descriptor)
        *lines, pending[:] = (pending + data).split(b"\n")
        for line in lines:
            on_line(line.decode(errors="replace"))

    def _on_log(self, name: str, line: str) -> None:
        if line.startswith(ERROR_PREFIX):
            self._errors.setdefault(name, line.removeprefix(ERROR_PREFIX))
        else:
            self._terminal.say(line)

    def _on_report(self, name: str, line: str) -> None:
        try:
            report = dict(json.loads(line))
        except (ValueError, TypeError):  # DDS writes its own messages on stdout
            self._on_log(name, line)
            return
        if name in _CONTROLLERS:
            self.verdict = report
        elif name == "view" and self._swing_up_s < math.inf:
            self._swing_up_s = 0.0
        elif name == "monitor":
            self.figures = report
            if not self._is_stopping:
                self._terminal.show_status(report)

    def _take_keys(self) -> None:
        could_read = self._keyboard.is_ours
        keys, now_s = self._keyboard.read(), time.monotonic()
        # A key is as old as our last look, which was long ago if we were suspended.
        typed_s, self._keys_read_s = self._keys_read_s if could_read else -math.inf, now_s
        if "q" in keys.lower():
            self._exit_request.make()
        # A stop wins. Other keys count only alone, so no paste or escape sequence starts a motion.
        if set(keys) & set(" sS\x13"):
            if not self._request("stop", now_s):
                self._terminal.say("Stopping. Nothing here can hold the stop, so this ends.")
                self._exit_request.make()
        elif keys in _KEY_REQUESTS:
            self._request(_KEY_REQUESTS[keys], typed_s)
        elif self.verdict and now_s >= self._swing_up_s:
            self._request("swing_up", now_s)

    def _request(self, name: str, made_s: float) -> bool:
        """False if there is nobody here to tell."""
        self._swing_up_s = math.inf
        listeners = set(_LISTENERS.get(name, ("composed", "policy"))) & set(self._children)
        for child in map(self._children.__getitem__, listeners):
            assert child.stdin
            with contextlib.suppress(OSError):  # it is gone, or stuck, and the arm has stopped
                os.write(child.stdin.fileno(), request_line(name, made_s))
        return bool(listeners)
