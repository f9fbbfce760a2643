"""The stacks that are compared, and one timed run of one of them."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from bench.loop.wire import BINARY, TEXT, WIRED_1_KHZ, Wire
from rip_common.errors import RipError

RIP, SPLIT, FLOOR = "rip", "rip --split", "floor"
TEXTBOOKS = ("textbook", "textbook, tuned")
ROS_IN_USE, ORDINARY = "rip, ROS in use", "rip, no real-time priority"
PYTHON_LQR, LOOP_ALONE = "rip, a Python LQR", "rip, no monitor"
FLOOR_AT_1_KHZ, AT_1_KHZ = "floor, 1 kHz", "rip, 1 kHz"
OURS_AT_500_HZ = (RIP, LOOP_ALONE, PYTHON_LQR, ROS_IN_USE, ORDINARY, SPLIT)
NAMES = (FLOOR, *OURS_AT_500_HZ, *TEXTBOOKS, FLOOR_AT_1_KHZ, AT_1_KHZ)
_STREAMS = {AT_1_KHZ: WIRED_1_KHZ, FLOOR_AT_1_KHZ: TEXT._replace(period_ms=1)}
_NAMESPACE = "bench"
_START_LIMIT_S = 60


@dataclass
class Run:
    waits_s: NDArray[np.float64]
    period_s: float
    cpu_percent: float  # of one core, all processes together
    memory_mb: float  # proportional set sizes, summed: a shared page counts once
    resident_mb: float  # resident set sizes, summed: it counts once per process


class Contender:
    def __init__(self, wire: Wire, processes: list[psutil.Process]) -> None:
        self._wire = wire
        self._processes = processes

    def measure(self, seconds: float) -> Run:
        family = [each for root in self._processes for each in (root, *root.children(True))]
        started_s, used_s = time.monotonic(), _cpu_s(family)
        waits_s = self._wire.run(seconds)
        cpu_percent = 100 * (_cpu_s(family) - used_s) / (time.monotonic() - started_s)
        sizes = [each.memory_full_info() for each in family]
        pss_mb, rss_mb = np.sum([(size.pss, size.rss) for size in sizes], axis=0) / 1e6
        return Run(waits_s, self._wire.period_s, cpu_percent, pss_mb, rss_mb)


@contextmanager
def started(name: str, policy: Path, rip_flags: list[str]) -> Iterator[Contender]:
    """Yields once the stack answers frames, and has settled."""
    with ExitStack() as cleanup:
        stream = _STREAMS.get(name, BINARY if name in OURS_AT_500_HZ else TEXT)
        wire = cleanup.enter_context(closing(Wire(stream)))
        log = cleanup.enter_context(tempfile.TemporaryFile("w+"))

        def start(command: list[str]) -> psutil.Process:
            process = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            cleanup.callback(_end, process)
            return process

        processes = [start(command) for command in _commands(name, wire, policy, rip_flags)]
        deadline_s = time.monotonic() + _START_LIMIT_S
        while not np.isfinite(wire.run(0.5)[-1]):
            wire.run(0.05, hanging=True)  # rip starts only on a pole that it has seen down
            if time.monotonic() > deadline_s:
                log.seek(0)
                raise RipError(f"'{name}' never answered. It said: {log.read()[-2000:]}")
        if name == ROS_IN_USE:
            for role in ("busy", "stalled"):
                start([sys.executable, "-m", "bench.loop.ros_traffic", _NAMESPACE, role])
            wire.run(2.5)
        wire.run(1.5)
        yield Contender(wire, processes)


def _commands(name: str, wire: Wire, policy: Path, rip_flags: list[str]) -> list[list[str]]:
    python = [sys.executable, "-m"]
    if name in (FLOOR, FLOOR_AT_1_KHZ):
        return [[*python, "bench.loop.floor", wire.imu_port, wire.motor_port]]
    if name in TEXTBOOKS:
        paths = {"imu": wire.imu_port, "policy": str(policy), "motor": wire.motor_port}
        style = name.rpartition(" ")[2]
        return [[*python, "bench.loop.textbook", role, path, style] for role, path in paths.items()]
    policy = policy.with_suffix(".py") if name == PYTHON_LQR else policy
    command = [*python, "rip_cli", "run", "--policy", str(policy), *rip_flags]
    command += ["--imu-port", wire.imu_port, "--motor-port", wire.motor_port]
    command += ["--assume-reference", "--namespace", _NAMESPACE, *["--split"] * (name == SPLIT)]
    if name == LOOP_ALONE:
        command += ["--only", "drivers", "policy"]
    if name == AT_1_KHZ:
        (rig := policy.with_name("rig.yaml")).write_text("imu: {rate_hz: 1000}")
        command += ["--rig", str(rig), "--contract", "rate_hz=1000"]
    return [unprivileged(command) if name == ORDINARY else command]


def unprivileged(command: list[str]) -> list[str]:
    """With neither real-time priority nor locked memory, as an ordinary user runs it."""
    drop = ["setpriv", "--bounding-set=-sys_nice,-ipc_lock"] * (os.geteuid() == 0)
    return [*drop, "prlimit", "--rtprio=0", *command]


def _cpu_s(processes: Iterable[psutil.Process]) -> float:
    """From the scheduler's own count: psutil's steps of 10 ms are a third of the floor's time."""
    counts = (each for p in processes for each in Path(f"/proc/{p.pid}/task").glob("*/schedstat"))
    return sum(int(count.read_text().split()[0]) for count in counts) / 1e9


def _end(root: psutil.Process) -> None:
    for process in (*root.children(True), root):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    root.wait()
