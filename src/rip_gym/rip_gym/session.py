"""Episodes on the control loop, for the mock and the rig. No ROS, and no clock of its own."""

import math
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace

from gymnasium.error import ResetNeeded

from rip_common.errors import RipError
from rip_common.faults import Code, Fault
from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.signals import State
from rip_control.loop import ControlLoop
from rip_control.reset import Reset
from rip_control.states import Controller
from rip_control.stepping import MotionStoppedError, step_until
from rip_control.tick_log import TickLog
from rip_gym.caller import CallerActor
from rip_gym.task import (
    ARM_LIMIT,
    CAUSES,
    FELL,
    NO_EPISODE,
    TERMINAL,
    TIME_LIMIT,
    Info,
    StepOutcome,
    Task,
)
from rip_policy.terms import FLOAT_MATH

_MATH = SimpleNamespace(**vars(FLOAT_MATH), where=lambda is_so, so, other: so if is_so else other)
_DRIVEN = (State.BALANCING, State.SWINGING_UP)
_RECOVERY_S = 5.0  # for a fault that clears by itself, such as a servo that reboots
_RESET_ATTEMPTS = 5
_HOLD_FOR_RESET_S = 1.0  # a pole that outlasts its episode is kept up, which saves a swing-up


class LoopSession:
    """The `Backend` in the control loop's own process.

    Set `loop`, which must have this `log`. Call `idle` whenever the caller asks for nothing.

    `pending` names the caller's next request, if one is waiting. That interrupts a `reset` or a
    `step`, which stops the arm and raises `KeyboardInterrupt`.
    """

    loop: ControlLoop

    def __init__(
        self,
        task: Task,
        rig: Rig,
        handedness: Handedness,
        pending: Callable[[], str] = lambda: "",
    ) -> None:
        self._task, self._pending = task, pending
        self.contract = task.contract_on(handedness)
        self._actor = CallerActor(self.contract, rig)
        self._controller = Controller(self._actor, rig, "Waiting for the environment's reset().")
        self.log = TickLog(self._controller)
        self._reset = Reset(rig, handedness, self._is_unwanted)
        self._patience_s = rig.safety.sensor_gap_s
        self._late = Fault(
            Code.CALLER_LATE, f"The next action was over {self._patience_s * 1000:g} ms late."
        )
        self._last: StepOutcome | None = None  # the caller's latest; None between episodes
        self._has_begun = self._has_outlasted = False
        self._ending = self._cause = ""
        self._actions = (0.0, 0.0, 0.0)
        self._periods, self._start_rad = 0, 0.0
        self._due_s = self._hold_until_s = math.inf

    def reset(self, _: object = None, /) -> StepOutcome:
        self._forget_episode()
        self._bring_to_start()
        actor, arm_rad = self._actor, self.loop.servo.arm.angle_rad
        assert self.log.latest
        self._start_rad, self._actions, self._periods = arm_rad, (0.0, 0.0, 0.0), 0
        actor.reset()
        actor.step(self.log.latest[0], arm_rad, 1, arm_rad * actor.holds_arm, acts=False)
        self._last = StepOutcome(actor.observation.copy(), 0.0, self._info())
        return self._last

    def step(self, action: float, /) -> StepOutcome:
        """Returns at the next of the contract's steps. The action goes out with the next sample."""
        if not (last := self._last):
            raise ResetNeeded(NO_EPISODE)
        actor, controller, task = self._actor, self._controller, self._task
        lateness_s = max(self.loop.host.now_s() - self._due_s, 0.0)
        self._actions = (action, *self._actions[:2])
        self._watch()
        if not self._has_begun:
            self._begin(action)
        elif not self._ending:
            controller.amend(actor.answer(action))

        periods = actor.periods
        while self._ending in ("", *TERMINAL) and actor.periods == periods and not controller.fault:
            if self._pending():
                self.close()
                raise KeyboardInterrupt
            self.loop.step()
            self._watch()
        if self._ending in ("", *TERMINAL):
            missed, self._periods = max(actor.periods - self._periods - 1, 0), actor.periods
            observation, info = actor.observation.copy(), self._info(lateness_s, missed)
        else:  # what the rig did since is not this action's doing, so no learner is shown it
            missed = math.ceil(lateness_s * task.contract.rate_hz)
            observation = last.observation.copy()
            info = last.info._replace(lateness_s=lateness_s, missed_steps=missed)
        if not self._ending and self._periods >= task.steps:
            self._ending, self._cause = TIME_LIMIT, CAUSES[TIME_LIMIT]
        reward = task.reward(info, self._actions, self._ending in TERMINAL, _MATH)
        outcome = self._last = StepOutcome(observation, reward, info, self._ending, self._cause)
        self._due_s = self.log.last_time_s + actor.period_s
        if self._ending:
            self._forget_episode()
            self._has_outlasted = controller.state in _DRIVEN
        return outcome

    def idle(self) -> None:
        """One step of the loop, or more if an episode has just run out of time."""
        if self._has_outlasted:
            self._keep_for_next_episode()
            return
        self.loop.step()
        self._watch()
        now_s = self.loop.host.now_s()
        if now_s > self._due_s + self._patience_s and self._ending in ("", *TERMINAL):
            self._end(self._late.code.value, self._late.cause, self._late)
        if now_s > self._hold_until_s:
            self.close()

    def close(self) -> None:
        """Ends any episode, and stops the arm."""
        self._forget_episode()
        self._controller.release()

    def _forget_episode(self) -> None:
        self._last, self._ending, self._cause = None, "", ""
        self._actor.can_balance = self._has_begun = self._has_outlasted = False
        self._due_s = self._hold_until_s = math.inf

    def _is_unwanted(self) -> bool:
        pending, is_keeping = self._pending(), self._hold_until_s < math.inf
        if is_keeping and pending == "reset":
            return False
        return bool(pending) or self.loop.host.now_s() > self._hold_until_s

    def _bring_to_start(self) -> None:
        loop, controller = self.loop, self._controller
        if controller.fault and controller.fault.code is Code.LOOP_STALLED:
            controller.reset()  # it guards against a stale request, and this one is new
        for attempts_left in reversed(range(_RESET_ATTEMPTS)):
            if controller.fault or not self.log.latest:
                step_until(loop, self._has_recovered_or_cannot, _RECOVERY_S)
            if fault := controller.fault:
                clear = "Then close() the environment, or call the service reset." * fault.latched
                raise RipError(" ".join(filter(None, (fault.cause, fault.next_step, clear))))
            try:
                (self._reset.hang if self.contract.swings_up else self._reset.stand)(loop)
            except MotionStoppedError:
                if not attempts_left:
                    raise
            else:
                return

    def _has_recovered_or_cannot(self) -> bool:
        has_recovered = self.log.latest and not self._controller.fault
        return bool(has_recovered or self._controller.latched or self._pending())

    def _begin(self, action: float) -> None:
        if not self._ending:
            self._has_begun, self._start_rad = True, self.loop.servo.arm.angle_rad
            self._actor.prepare(action)
            self._reset.hand_over(self.loop, self._actor)

    def _watch(self) -> None:
        """Notices the end of an episode, and of the readiness for one."""
        controller = self._controller
        if self._ending or not self._last:
            return
        if self._has_begun:
            is_well = controller.state in _DRIVEN
        else:
            is_well = controller.state is (
                State.WAITING if self._actor.swings_up else State.PROBING
            )
        if not is_well:
            stop = controller.fault or controller.last_stop
            if stop and stop.code is Code.FELL:
                self._end(FELL, stop.cause)
            elif stop:
                self._end(stop.code.value, stop.message)
            else:
                self._end("not_held", "The pole fell while it was being held for the first step.")
        elif self._has_begun and self._task.is_out_of_reach(self._arm_error_rad):
            self._end(ARM_LIMIT, CAUSES[ARM_LIMIT])

    def _end(self, ending: str, cause: str, stop: Fault | None = None) -> None:
        self._ending, self._cause, self._actor.can_balance = ending, cause, False
        self._controller.release(stop)

    def _keep_for_next_episode(self) -> None:
        self._has_outlasted = False
        if self.contract.swings_up:
            self._controller.release()
            return
        self._hold_until_s = self.loop.host.now_s() + _HOLD_FOR_RESET_S
        with suppress(RipError, KeyboardInterrupt):  # the next reset meets any fault for itself
            self._reset.stand(self.loop)

    @property
    def _arm_error_rad(self) -> float:
        return self.loop.servo.arm.angle_rad - self._start_rad

    def _info(self, lateness_s: float = 0.0, missed_steps: int = 0) -> Info:
        assert self.log.latest
        pole, arm = self.log.latest
        return Info(
            *(pole.angle_rad, pole.rate_rad_s, arm.angle_rad, self._actor.arm_rate_rad_s),
            *(self._arm_error_rad, self._periods * self.contract.period_s),
            *(lateness_s, missed_steps),
        )
