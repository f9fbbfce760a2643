"""The two serial ports as a stack meets them, timed from outside.

Each IMU frame carries a tag in its gyro value, and the benchmark's policy turns that into the
same number as a Goal Velocity. So every goal says which frame it answers.
"""

import contextlib
import math
import os
import re
import select
import struct
import time
import tty
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rip_common.servo_model import GOAL_STEP_RAD_S
from rip_policy.contract import Contract
from rip_policy.export import mlp_model
from rip_sim.world import IDEAL_LINK, EbimuSettings, World, WorldSettings

IMU_BAUD, SERVO_BAUD = 921600, 3000000
_TAGS = [(index + 2) // 2 * (-1) ** index for index in range(240)]  # alternating, or it is blocked
_GOAL = re.compile(rb"(?:\x83\x68\x00\x04\x00\x01|\x09\x00\x03\x68\x00)(....)", re.DOTALL)


def write_tagging_policy(path: Path) -> None:
    """A full 28-32-32-1 ELU network. One path through it carries the tag; the rest is ballast."""
    contract, random = Contract(), np.random.default_rng(0)
    sizes = [(32, 28), (32, 32), (1, 32)]
    layers = [(random.normal(0, 0.2, size), np.zeros(size[0])) for size in sizes]
    for weights, _ in layers:
        weights[0] = 0
    input_per_tag = np.radians(0.1) / contract.pole_rate_scale_rad_s
    layers[0][0][0, 2] = -GOAL_STEP_RAD_S / contract.max_speed_rad_s / input_per_tag
    layers[1][0][0, 0] = layers[2][0][0, 0] = 1
    layers[0][1][0], layers[2][1][0] = 1, -1  # keeps the tag on ELU's straight side
    path.write_bytes(mlp_model(layers, "elu").SerializeToString())


def write_tagging_controller(path: Path) -> None:
    """The sum of an LQR as ballast, and the tag."""
    path.write_text(
        "def control(s):\n"
        "    lqr = 26 * s.pole_rad + 4 * s.pole_rate_rad_s + s.arm_rad + 2 * s.arm_rate_rad_s\n"
        f"    return 0 * lqr - {GOAL_STEP_RAD_S / math.radians(0.1)} * s.pole_rate_rad_s\n"
    )


def _text_frame(tag: int, stamp_ms: int, _: bool) -> bytes:
    return f"100-0,0.31,-0.42,125.71,0.1,{tag / 10:.1f},-0.2,90,{stamp_ms}\r\n".encode()


def _binary_frame(tag: int, stamp_ms: int, hanging: bool, *, wired: bool = False) -> bytes:
    attitude = (12, 9999, 27, -37) if hanging else (12, -37, 27, 9999)
    radio, battery = ((), ()) if wired else ((100, 0), (90,))
    values = (*attitude, 1, tag, -2, *battery)
    body = bytes([0x55, 0x55, *radio]) + struct.pack(f">{len(values)}hH", *values, stamp_ms)
    return body + struct.pack(">H", sum(body))


class Stream(NamedTuple):
    """What the IMU sends."""

    frame: Callable[[int, int, bool], bytes]  # from a tag, a timestamp, and whether the pole hangs
    period_ms: int = 2
    is_wired: bool = False


TEXT, BINARY = Stream(_text_frame), Stream(_binary_frame)
WIRED_1_KHZ = Stream(partial(_binary_frame, wired=True), period_ms=1, is_wired=True)


class Wire:
    def __init__(self, stream: Stream) -> None:
        self._stream, self.period_s = stream, stream.period_ms / 1000
        # The emulators answer commands and reads. The frames are ours.
        imu = EbimuSettings(wired=stream.is_wired, output={"pons": 0})
        self._world = World(WorldSettings(imu=imu, link=IDEAL_LINK))
        # They show no turn, so an arm that crept would rightly stop rip for a detached IMU.
        self._world.inject("arm-blocked", math.inf)
        self._imu, self._imu_far = os.openpty()
        self._motor, self._motor_far = os.openpty()
        for near, far in ((self._imu, self._imu_far), (self._motor, self._motor_far)):
            tty.setraw(far)
            os.set_blocking(near, False)
        self.imu_port, self.motor_port = os.ttyname(self._imu_far), os.ttyname(self._motor_far)
        self._start_s = time.monotonic()
        self._frames = 0

    def close(self) -> None:
        for descriptor in (self._imu, self._imu_far, self._motor, self._motor_far):
            os.close(descriptor)

    def run(self, seconds: float, *, hanging: bool = False) -> NDArray[np.float64]:
        """Each frame's wait for a goal made from it or from a later frame; infinite if none."""
        count, stream = round(seconds / self.period_s), self._stream
        sent_s, waits_s = np.zeros(count), np.full(count, np.inf)
        index_of_tag: dict[int, int] = {}
        answered = 0
        due_s = time.monotonic()
        for index in range(count):
            tag = _TAGS[self._frames % len(_TAGS)]
            frame = stream.frame(tag, stream.period_ms * self._frames % 60_000, hanging)
            self._frames += 1
            index_of_tag[tag] = index
            sent_s[index] = time.monotonic()
            _write(self._imu, frame)
            # After a stall of our own the stack still gets a whole period to answer.
            due_s = max(due_s, sent_s[index] - 0.0002) + self.period_s
            while (remaining_s := due_s - time.monotonic()) > 0:
                ready, _, _ = select.select([self._motor, self._imu], [], [], remaining_s)
                if self._motor in ready:
                    data = os.read(self._motor, 4096)
                    now_s = time.monotonic()
                    for goal in _GOAL.findall(data):
                        end = index_of_tag.get(int.from_bytes(goal, "little", signed=True), -1) + 1
                        if end > answered:
                            waits_s[answered:end] = now_s - sent_s[answered:end]
                            answered = end
                    self._world.advance_to(now_s - self._start_s)
                    self._world.servo.receive(data, SERVO_BAUD)
                    _write(self._motor, self._world.servo.transmit(SERVO_BAUD))
                if self._imu in ready:
                    self._world.imu.receive(os.read(self._imu, 4096), IMU_BAUD)
                    self._world.advance_to(time.monotonic() - self._start_s + 0.02)
                    _write(self._imu, self._world.imu.transmit(IMU_BAUD))
        return waits_s[:-10]  # the last few had no time to be answered


def _write(descriptor: int, data: bytes) -> None:
    if data:
        with contextlib.suppress(BlockingIOError):  # nobody is reading yet
            os.write(descriptor, data)
