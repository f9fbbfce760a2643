"""Puts another policy in the running loop, between two ticks."""

import math

import numpy as np

from rip_common.errors import RipError
from rip_common.signals import State
from rip_common.tick import Ticks
from rip_control.link import require_fast_link, require_mode
from rip_control.loop import ControlLoop
from rip_policy.observation import history_depth
from rip_policy.ready import ReadyPolicy

_SETTLING_S = 0.1  # of the filter on the arm's rate
_READINGS = ("pole_rad", "pole_rate_rad_s", "arm_rad", "command_rad_s")


def hand_over(loop: ControlLoop, ready: ReadyPolicy) -> None:
    """The state stays as it is. The log's waiting ticks must have been taken."""
    controller, actor = loop.controller, ready.actor
    require_fast_link(actor.period_s, loop.imu.period_s, loop.servo.round_trip_s)
    require_mode(actor, loop.servo)
    if actor.problem:
        raise RipError(f"{actor.problem} Correct it.")
    if controller.state is State.SWINGING_UP:
        raise RipError("The pole is being swung up. Ask again when that is over.")
    ready.policy.guard()
    recent = loop.log.recent_ticks()
    controller.set_actor(actor, loop.servo.arm)
    loop.log.follow_actor()
    if controller.state is State.BALANCING and len(recent):
        _fill_history(ready, recent, loop.imu.period_s, controller.arm_target_rad)


def _fill_history(ready: ReadyPolicy, recent: Ticks, tick_s: float, target_rad: float) -> None:
    """With what it would have seen at its own rate, had it been running."""
    contract, actor, times_s = ready.contract, ready.actor, recent["device_time_s"]
    wanted = history_depth(contract) + math.ceil(_SETTLING_S * contract.rate_hz)
    ages = np.arange(min(wanted, len(recent)), 0, -1)
    steps_s = times_s[-1] + tick_s - ages * contract.period_s
    columns = [np.interp(steps_s, times_s, recent[name]).tolist() for name in _READINGS]
    per_rad_s = contract.action_sign / contract.action_scale if contract.action == "velocity" else 0
    for pole_rad, rate_rad_s, arm_rad, command_rad_s in zip(*columns, strict=True):
        actor.observe(pole_rad, rate_rad_s, arm_rad, actor.action, arm_target_rad=target_rad)
        actor.action = command_rad_s * per_rad_s
