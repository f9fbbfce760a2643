"""Balances for minutes as an ordinary user would, beside two busy loops and the live page."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from bench.browser import PAGE_ADDRESS, PAGE_STATE, Tab, chromium, running
from bench.loop.contenders import unprivileged
from rip_common.errors import RipError

_BUSY_LOOPS = 2
_FIGURES = (
    *("seconds", "balanced_s", "fell", "faults", "code", "missed_ticks", "tilt_rms_deg"),
    *("latency_p50_ms", "latency_p99_ms"),
)


def soak(minutes: float, folder: Path, rip_flags: list[str]) -> dict[str, Any]:
    """The mock keeps its real-time priority, since a real rig does not wait for a core."""
    rip, seconds = [sys.executable, "-m", "rip_cli"], 60 * minutes
    command = [*rip, "run", "--assume-reference", "--swing-up", "--seconds", str(seconds), "--json"]
    command += ["--imu-port", str(folder / "imu"), "--motor-port", str(folder / "motor")]
    command += ["--namespace", "soak", *rip_flags]
    with ExitStack() as stack:
        stack.enter_context(running(*rip, "mock", "--ready", "--dir", str(folder), until="Keys"))
        tab = Tab(stack.enter_context(chromium())[1])
        for _ in range(_BUSY_LOOPS):  # each in a session, as from another terminal
            busy = subprocess.Popen([sys.executable, "-c", "while 1: 0"], start_new_session=True)
            stack.enter_context(busy)
            stack.callback(busy.kill)
        run, address = stack.enter_context(running(*unprivileged(command), until=PAGE_ADDRESS))
        tab.send("Page.navigate", url=address)
        time.sleep(0.1 * seconds)
        early_mb = _memory_mb(run)
        time.sleep(0.8 * seconds)
        seen = {"memory_mb": [early_mb, _memory_mb(run)], "page": tab.evaluate(PAGE_STATE)}
        summary = json.loads(run.stdout.read())
    if "ticks" not in summary:
        raise RipError(summary["error"])
    return {name: summary[name] for name in _FIGURES} | seen


def _memory_mb(root: psutil.Process) -> float:
    return round(sum(each.memory_full_info().pss for each in (root, *root.children(True))) / 1e6, 1)
