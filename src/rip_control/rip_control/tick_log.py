"""Keeps every tick, already serialised, until it is published; and the loop's timing figures."""

import math

import numpy as np

from rip_common.health import Health
from rip_common.signals import ArmSample, PoleSample
from rip_common.tick import Ticks, tick_dtype, tick_struct
from rip_control.states import Controller

_CLOCK_CREEP = 0.025  # a sensor with no crystal may run this much slow
_KEPT_TICKS = 250
_FRESH_S = 0.05
_TICK_S, _WORK_S = 0.0003, 0.001  # ample for a tick, and for a piece of another thread's work
_SLOW_POLICY = "The policy is slow on this computer: time it with rip check."


class TickLog:
    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.follow_actor()
        self._quickest_offset_s = math.inf
        self._packed: list[bytes] = []
        self.count = 0
        self.missed = 0
        self.last_time_s = 0.0
        self.latest: tuple[PoleSample, ArmSample] | None = None

    def follow_actor(self) -> None:
        """Call when the controller has another, and no ticks are waiting."""
        self._width = len(self.controller.actor.observation)
        self._pack = tick_struct(self._width).pack
        self._taken: list[bytes] = []

    def add(self, pole: PoleSample, arm: ArmSample, goal_velocity: int, handed_on_s: float) -> None:
        controller, time_s = self.controller, pole.received_s
        actor = controller.actor
        offset_s = time_s - pole.device_time_s
        self._quickest_offset_s += _CLOCK_CREEP * (time_s - self.last_time_s)
        imu_age_s = offset_s - self._quickest_offset_s
        if not 0 < imu_age_s < 0.25:  # the quickest yet, or the sensor's clock has stood still
            self._quickest_offset_s, imu_age_s = offset_s, 0.0
        self._packed.append(
            self._pack(
                self.count,
                time_s,
                pole.device_time_s,
                pole.angle_rad,
                pole.rate_rad_s,
                arm.angle_rad,
                controller.arm_target_rad,
                actor.arm_rate_rad_s,
                actor.action,
                controller.velocity_rad_s or 0.0,
                handed_on_s - time_s,
                imu_age_s,
                time_s - arm.received_s,
                goal_velocity,
                controller.steps,
                controller.state,
                self._width,
                actor.observation.tobytes(),
            )
        )
        self.count += 1
        if controller.steps > 1:
            self.missed += controller.steps - 1
        self.last_time_s, self.latest = time_s, (pole, arm)

    def take_packed(self) -> list[bytes]:
        packed, self._packed = self._packed, []
        self._taken += packed
        del self._taken[:-_KEPT_TICKS]
        return packed

    def recent_ticks(self) -> Ticks:
        """The last that were taken."""
        return self.unpack(self._taken)

    def time_between_ticks(self, now_s: float) -> float:
        """Not simply now: the next sample may have arrived already."""
        return self.last_time_s if now_s - self.last_time_s < _FRESH_S else now_s - _FRESH_S

    def time_to_slack_s(self, now_s: float, period_s: float) -> float:
        """How long another thread should wait, so that its work ends before the next sample."""
        age_s = now_s - self.last_time_s
        if not period_s - _WORK_S < age_s < period_s + _TICK_S:
            return 0.0
        return period_s + _TICK_S - age_s

    def unpack(self, packed: list[bytes]) -> Ticks:
        return np.frombuffer(b"".join(packed), tick_dtype(self._width))


def loop_health(recent: Ticks, log: TickLog) -> Health:
    """From the ticks since the last report."""
    controller = log.controller
    health = Health("policy", controller.fault)
    health.values = {"ticks": log.count, "periods_without_frame": log.missed, "rate_hz": 0.0}
    if len(recent) < 10:
        return health
    span_s = recent["time_s"][-1] - recent["time_s"][0]
    health.values["rate_hz"] = (len(recent) - 1) / span_s
    ranks = {"p50": len(recent) // 2, "p99": len(recent) * 99 // 100}
    typical, typical_s = len(recent) * 3 // 4, {}
    for name in ("latency", "imu_age", "arm_age"):
        ordered_s = np.sort(recent[f"{name}_s"])
        typical_s[name] = ordered_s[typical]
        health.values |= {f"{name}_{key}_ms": ordered_s[at] * 1000 for key, at in ranks.items()}
    held_s = max(int(np.sort(recent["steps"])[typical]) - 1, 0) * controller.actor.period_s
    delay_s = typical_s["latency"] + max(typical_s["imu_age"] + held_s, typical_s["arm_age"])
    if delay_s > (trained_s := controller.actor.trained_delay_s) + 0.0001:
        is_slow = typical_s["latency"] > controller.actor.period_s / 2
        health.warnings.append(
            f"Readings are {delay_s * 1000:.1f} ms old, and the policy was trained for "
            f"{trained_s * 1000:g} ms at most. {_SLOW_POLICY if is_slow else 'Run rip doctor.'}"
        )
    return health
