"""Brings the rig to the same state before each trial or episode, with no hand and no policy."""

import math
from collections.abc import Callable

import numpy as np

from rip_common.errors import RipError
from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.signals import PoleSample, State
from rip_common.timing import TICK_S
from rip_control.actors import Actor
from rip_control.loop import ControlLoop
from rip_control.motions.holding import Topple
from rip_control.motions.resetting import ResetMotion
from rip_control.stepping import MotionStoppedError, step_until

_RATE_FILTER_S = 0.02
_TOPPLE_LIMIT_S = 2.0


class _NoPolicy:
    """The `Actor` during a reset. A manoeuvre is stepped at its actor's rate, which may be low."""

    can_balance = swings_up = holds_arm = False
    wants_estimate = True
    period_s, max_speed_rad_s, trained_delay_s = TICK_S, math.inf, math.inf
    torque_nm: float | None = None
    action, problem = 0.0, ""

    def __init__(self, replaced: Actor, arm_rad: float) -> None:
        self.observation = np.zeros_like(replaced.observation)  # so ticks keep their width
        self.arm_rate_rad_s, self._arm_rad = replaced.arm_rate_rad_s, arm_rad

    def reset(self) -> None:
        pass

    def step(
        self, pole: PoleSample, arm_rad: float, steps: int, arm_target_rad: float, acts: bool
    ) -> float:
        moved_rad = arm_rad - self._arm_rad - self.arm_rate_rad_s * steps * TICK_S
        self.arm_rate_rad_s += moved_rad / max(_RATE_FILTER_S, steps * TICK_S)
        self._arm_rad = arm_rad
        return 0.0


class Reset:
    """Make one before the loop starts, since that reads files, and keep it for the whole run.

    Its methods step the loop and leave the log alone. They raise `MotionStoppedError` at a fault,
    `RipError` if the rig cannot be reset, and `KeyboardInterrupt` once `interrupted`. The arm has
    then been told to stop. No fault is ever cleared here.
    """

    def __init__(
        self,
        rig: Rig,
        handedness: Handedness = "reference",
        interrupted: Callable[[], object] = lambda: False,
    ) -> None:
        self._motion = ResetMotion(rig, handedness)
        self._interrupted = interrupted
        self._centre: tuple[ControlLoop, float] | None = None

    @property
    def swing_up_s(self) -> float | None:
        """From hanging still to the catch, if the latest reset had to swing the pole up."""
        return self._motion.swing_up_s

    def centre_rad(self, loop: ControlLoop) -> float:
        """The middle of the arm's travel, or with no limits where the arm was found."""
        low_rad, high_rad = loop.servo.travel_rad
        if math.isfinite(high_rad - low_rad):
            return (low_rad + high_rad) / 2
        if not self._centre or self._centre[0] is not loop:
            self._centre = loop, loop.servo.arm.angle_rad
        return self._centre[1]

    def hang(self, loop: ControlLoop) -> None:
        """Ends in the state waiting, with the pole hanging still and the arm at its centre."""
        self._run(loop, upright=False)

    def stand(self, loop: ControlLoop) -> None:
        """Ends with the pole upright and still, and the arm at its centre.

        It is held there for as long as the loop is stepped. A pole that is up is not dropped.
        """
        self._run(loop, upright=True)

    def topple(self, loop: ControlLoop, tilt_rad: float) -> float:
        """After `stand`: the arm tips the pole, until it is as hard to catch as from this tilt.

        Returns the tilt that it really stands for. Call `hand_over` at once.
        """
        controller, topple = loop.controller, Topple(self._motion.observer, tilt_rad)
        self._require_driving(loop)
        self._motion.is_ready = False
        controller.take_arm("Tipping the pole.", topple)
        end_s = loop.host.now_s() + _TOPPLE_LIMIT_S
        self._step_until(loop, lambda: topple.is_due or loop.host.now_s() > end_s)
        self._require_driving(loop)
        if not topple.is_due:
            controller.end_manoeuvre()
            raise RipError("The pole did not fall when it was tipped. See that it swings freely.")
        return topple.tilt_rad

    def hand_over(self, loop: ControlLoop, actor: Actor, cause: str = "") -> None:
        """The actor takes a pole that stands, or swings up one that hangs if it can.

        Its observation must be as wide as that of the actor before the reset.
        """
        controller = loop.controller
        actor.arm_rate_rad_s = controller.actor.arm_rate_rad_s
        controller.set_actor(actor, loop.servo.arm)
        if controller.state is State.PROBING:
            controller.hand_over(cause or "The rig was reset.", loop.servo.arm)
        elif actor.swings_up:
            controller.swing_up(lambda *_: None)

    def _run(self, loop: ControlLoop, *, upright: bool) -> None:
        controller, motion = loop.controller, self._motion
        if controller.fault:
            raise MotionStoppedError(controller.fault)
        if self._interrupted():
            controller.end_manoeuvre()
            raise KeyboardInterrupt
        is_held = controller.state is State.PROBING and motion.is_ready
        if is_held and upright:
            return
        is_up = is_held or controller.state is State.BALANCING
        motion.begin(
            self.centre_rad(loop),
            loop.servo.travel_rad,
            upright=upright,
            balancing_rad_s=controller.actor.arm_rate_rad_s if is_up else None,
        )
        controller.take_arm("Resetting the rig.", motion)
        controller.set_actor(_NoPolicy(controller.actor, loop.servo.arm.angle_rad), loop.servo.arm)
        self._step_until(loop, lambda: motion.is_ready)
        if upright or not motion.is_ready:
            self._require_driving(loop)

    def _step_until(self, loop: ControlLoop, is_done: Callable[[], object]) -> None:
        controller = loop.controller
        step_until(
            loop, lambda: is_done() or controller.state is not State.PROBING or self._interrupted()
        )
        if self._interrupted():
            controller.end_manoeuvre()
            raise KeyboardInterrupt

    def _require_driving(self, loop: ControlLoop) -> None:
        controller = loop.controller
        if controller.state is not State.PROBING:
            if fault := controller.fault or controller.last_stop:
                raise MotionStoppedError(fault)
            raise RipError(self._motion.problem or "The reset was ended.")
