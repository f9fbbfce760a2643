"""The state machine: when the arm is driven, and by what. No ROS, and no clock of its own."""

import math
from collections.abc import Callable
from math import remainder, tau

from rip_common.arm_range import UNLIMITED, Range
from rip_common.estimation.pole_angle import PoleAngleEstimator
from rip_common.faults import Code, Fault
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample, State
from rip_control import safety
from rip_control.actors import Actor, Manoeuvre
from rip_control.encoder_rules import ZERO_IN_DOUBT, EncoderRules

TARGET_SPEED_RAD_S = 1.0
_EARLY_S = 0.00101  # device timestamps are whole milliseconds
_CAUGHT_RAD, _CAUGHT_RAD_S = math.radians(10), 2.0
_LIFT_TO_START = "Lift the pole from hanging and hold it upright to start."
_ASK_TO_START = "The pole is upright, but was not seen down. Ask for a start, or lower and lift it."
_BALANCING, _WAITING, _FAULT = State.BALANCING, State.WAITING, State.FAULT
_NO_NEW_FAULT = (Code.STOP_REQUESTED, Code.SERVO_RESETTING)


class Controller:
    """For each sample call `step`, send its command, and then call `review`."""

    _period_s: float
    _early_s: float
    _next_due_s: float

    def __init__(self, actor: Actor, rig: Rig, how_to_start: str = _LIFT_TO_START) -> None:
        self._servo_top_rad_s = rig.servo_model.top_speed_rad_s
        self._safety = safety.Safety(rig.safety, self._servo_top_rad_s, actor.period_s)
        if resolution_rad := rig.imu.resolution_rad:
            self._safety.encoder_rules = EncoderRules(rig, resolution_rad)
        self._use(actor)
        self._start_rule = safety.StartRule()
        self._estimator = PoleAngleEstimator(rig)
        self._correction_rad = self._sensor_rad = 0.0  # of an IMU's angle, and that angle
        self._swing_up_limit_s = safety.swing_up_limit_s(rig)

        self.state = _WAITING
        self.cause = self._how_to_start = how_to_start
        self.last_stop: Fault | None = None  # why the arm stopped; kept until it next moves
        self.on_change: Callable[[], None] = lambda: None
        self.travel_rad: Callable[[], Range] = lambda: UNLIMITED  # which the servo's driver keeps
        self.velocity_rad_s: float | None = None  # None: goal 0 and torque off
        self.steps = 0  # policy periods that the last sample moved on by; 0 if it was not due
        self.arm_target_rad = 0.0
        self.falls = 0
        self.faults = 0
        self.fault: Fault | None = None

        self._latched: Fault | None = None
        self._device_fault: Fault | None = None
        self._is_counted = False  # the present spell of faults is in `faults`
        self._why_waiting = ""
        self._next_due_s = -math.inf
        self._acts = False  # the policy drives
        self._manoeuvre: Manoeuvre | None = None
        self._manoeuvre_start_s: float | None = None
        self._wanted_target_rad = 0.0

    @property
    def latched(self) -> bool:
        return bool(self.fault and self.fault.latched)

    @property
    def torque_nm(self) -> float | None:
        """While a policy commands one. `velocity_rad_s` is then the arm's measured speed."""
        return self.actor.torque_nm if self._acts else None

    @property
    def status(self) -> dict[str, int | str | bool]:
        """The fields of `rip_msgs/State`, without its times."""
        return {
            "state": int(self.state),
            "cause": self.cause,
            "latched": self.latched,
            "falls": self.falls,
            "faults": self.faults,
            "code": self.last_stop.code.value if self.last_stop else "",
        }

    def step(self, pole: PoleSample, arm: ArmSample) -> float | None:
        """Takes one sample, corrects its angle in place, and returns the arm speed to command."""
        if self._correction_rad:
            self._sensor_rad = angle_rad = pole.angle_rad
            pole.angle_rad = remainder(angle_rad + self._correction_rad, tau)
        if self.state is _BALANCING and not abs(pole.angle_rad) <= self._safety.fall_angle_rad:
            self._fall(arm)
        late_s = pole.device_time_s - self._next_due_s
        if -self._early_s <= late_s < 1.0:
            steps = 1 if late_s < self._early_s else int(late_s / self._period_s + 1.001)
            self._next_due_s += steps * self._period_s
        elif -1.0 < late_s < 0:
            self.steps = 0
            return self.velocity_rad_s
        else:  # the first sample, or the sensor's clock has started again
            steps = 1
            self._next_due_s = pole.device_time_s + self._period_s
        self.steps = steps

        if self.state is not _BALANCING:
            self._step_towards_balancing(pole, arm)
        elif self.arm_target_rad != self._wanted_target_rad:
            self._move_target()
        acts = self._acts
        speed_rad_s = self.actor.step(pole, arm.angle_rad, steps, self.arm_target_rad, acts)
        if speed_rad_s != speed_rad_s:
            self.stop(safety.policy_fault(self.actor.action, self.actor.problem))
        elif acts:
            self.velocity_rad_s = speed_rad_s
        cap_rad_s = self._safety.speed_cap_rad_s
        if self.velocity_rad_s and not -cap_rad_s <= self.velocity_rad_s <= cap_rad_s:
            self.velocity_rad_s = math.copysign(cap_rad_s, self.velocity_rad_s)
        return self.velocity_rad_s

    def amend(self, speed_rad_s: float) -> None:
        """The actor's answer to its latest step, if that comes later. Call just before `step`."""
        if self._acts:
            cap_rad_s = self._safety.speed_cap_rad_s
            self.velocity_rad_s = min(max(speed_rad_s, -cap_rad_s), cap_rad_s)

    def review(self, pole: PoleSample, arm: ArmSample) -> None:
        """The checks that can wait until the command has gone out."""
        velocity_rad_s, steps = self.velocity_rad_s, self.steps
        fault = self._safety.check(
            pole,
            arm.angle_rad,
            velocity_rad_s,
            stepped=steps > 0,
            is_balancing=self.state is _BALANCING,
        )
        if not fault and self._acts:
            if self.actor.torque_nm is not None:
                velocity_rad_s = self._safety.as_if_commanded(velocity_rad_s or 0.0)
            fault = self._safety.check_speed(velocity_rad_s or 0.0, steps * self._period_s)
        if fault and fault.latched:
            self.stop(fault)
        elif fault and not self._device_fault:
            self.set_device_fault(fault)
        self._correction_rad = self._estimator.correction_rad(pole, arm, self._is_estimating())

    def watch_devices(self, sensor: Fault | None, servo: Fault | None, now_s: float) -> None:
        """Call while there is any fault, and while no samples come."""
        sensor = self._safety.sensor_fault(sensor, now_s)
        self.set_device_fault(servo if servo and servo.latched else sensor or servo)

    def set_device_fault(self, fault: Fault | None) -> None:
        if fault and fault.code is Code.SENSOR_LOST_ZERO and self._safety.encoder_rules:
            self._safety.encoder_rules.has_balanced = False
        if fault != self._device_fault:
            self._device_fault = fault
            self._follow_faults()

    def note_stall(self, stall_s: float) -> None:
        is_driving = self.state not in (_WAITING, _FAULT)
        is_measuring = not self.actor.can_balance and not self.fault
        fault = safety.stall_fault(stall_s, is_driving=is_driving, is_measuring=is_measuring)
        if fault and fault.latched:
            self.stop(fault)
        elif fault:
            self._wait(fault)

    def stop(self, fault: Fault) -> None:
        """Stops the arm until `reset`."""
        if not self._latched:
            self._latched = fault
            self._follow_faults()

    def reset(self) -> None:
        self._latched = None
        self._follow_faults()

    def start(self) -> bool:
        """The policy takes over once the pole is held still. False unless it stands, waiting."""
        if can_start := self.state is _WAITING and self._start_rule.is_upright:
            self._start_rule.request()
        return can_start

    def swing_up(self, manoeuvre: Manoeuvre) -> bool:
        """The policy takes over when the manoeuvre is done. False unless waiting."""
        manoeuvre = (lambda *_: None) if self.actor.swings_up else manoeuvre
        return self.begin(State.SWINGING_UP, "Swing-up was asked for.", manoeuvre)

    def probe(self, manoeuvre: Manoeuvre) -> bool:
        return self.begin(State.PROBING, "Measuring the rig.", manoeuvre)

    def begin(self, state: State, cause: str, manoeuvre: Manoeuvre) -> bool:
        if self.state is not _WAITING:
            return False
        self._enter(state, cause)
        self._manoeuvre = manoeuvre
        return True

    def take_arm(self, cause: str, manoeuvre: Manoeuvre) -> None:
        """The manoeuvre follows whatever drives the arm, with no stop between. Not at a fault."""
        if not self.fault:
            velocity_rad_s = self.velocity_rad_s
            self._enter(State.PROBING, cause)
            self._manoeuvre, self.velocity_rad_s = manoeuvre, velocity_rad_s

    def hand_over(self, cause: str, arm: ArmSample) -> None:
        """The policy takes the pole that a manoeuvre has brought up, with no stop between."""
        if self.state is State.PROBING and self.actor.can_balance:
            velocity_rad_s = self.velocity_rad_s
            self._take_over(arm, cause)
            self.velocity_rad_s = velocity_rad_s

    def release(self, stop: Fault | None = None) -> None:
        """Stops whatever drives the arm, with no fault."""
        if self.state not in (_WAITING, _FAULT):
            self._wait(stop)

    def end_manoeuvre(self) -> None:
        if self._manoeuvre:
            self._wait()

    def move_arm_to(self, angle_rad: float) -> bool:
        """Or as near as the travel allows. False unless a policy that holds the arm balances."""
        if not (self.actor.holds_arm and self.state is _BALANCING and math.isfinite(angle_rad)):
            return False
        self._aim_at(angle_rad)
        return True

    def set_actor(self, actor: Actor, arm: ArmSample) -> None:
        """It takes the next sample. The state stays, and so does a target that both use."""
        if not (actor.holds_arm and self.actor.holds_arm):
            self.arm_target_rad = self._wanted_target_rad = arm.angle_rad * actor.holds_arm
            if actor.holds_arm:
                self._aim_at(arm.angle_rad)
        self._use(actor)
        self._correction_rad *= self._is_estimating()

    def _is_estimating(self) -> bool:
        if self.actor.wants_estimate:
            return self.state is not _WAITING and self.state is not _FAULT
        return self.state is State.SWINGING_UP and not self._acts

    def _use(self, actor: Actor) -> None:
        self.actor: Actor = actor
        self._next_due_s = -math.inf
        self._period_s: float = actor.period_s
        self._early_s: float = min(_EARLY_S, 0.505 * actor.period_s)
        self._safety.set_policy(min(actor.max_speed_rad_s, self._servo_top_rad_s), actor.period_s)

    def _step_towards_balancing(self, pole: PoleSample, arm: ArmSample) -> None:
        if self._manoeuvre:
            self._step_manoeuvre(self._manoeuvre, pole, arm)
        elif self._acts:
            self._follow_policys_swing_up(pole)
        elif self.state is _WAITING and self.actor.can_balance:
            if self._start_rule.allows(pole):
                is_doubtful = self._start_rule.is_doubtful
                self._take_over(arm, "The pole is held upright.")
                if is_doubtful:
                    self._safety.begin_probation()
            elif self._start_rule.is_held:
                askew = ZERO_IN_DOUBT if self._safety.encoder_rules else safety.ASKEW.message
                self._explain_waiting(askew if pole.is_askew else _ASK_TO_START)

    def _step_manoeuvre(self, manoeuvre: Manoeuvre, pole: PoleSample, arm: ArmSample) -> None:
        if self._manoeuvre_start_s is None:
            self._manoeuvre_start_s = pole.device_time_s
        elapsed_s = pole.device_time_s - self._manoeuvre_start_s
        swinging = self.state is State.SWINGING_UP
        if swinging and not 0 <= elapsed_s <= self._swing_up_limit_s:
            self._wait(safety.swing_up_timeout(self._swing_up_limit_s))
            return
        self.velocity_rad_s = manoeuvre(elapsed_s, pole, arm)
        if self.velocity_rad_s is None and swinging and self.actor.can_balance:
            if self._correction_rad and not self.actor.wants_estimate:
                pole.angle_rad = self._sensor_rad
            if self.actor.swings_up:
                self._take_over(arm, self.cause, State.SWINGING_UP)
                self._centre_target()
                self._follow_policys_swing_up(pole)
            else:
                self._take_over(arm, "The pole was caught.")
        elif self.velocity_rad_s is None:
            self.end_manoeuvre()

    def _follow_policys_swing_up(self, pole: PoleSample) -> None:
        if self._manoeuvre_start_s is None:
            self._manoeuvre_start_s = pole.received_s
        if abs(pole.angle_rad) < _CAUGHT_RAD and abs(pole.rate_rad_s) < _CAUGHT_RAD_S:
            self._go_on(_BALANCING, "The pole was caught.")
        elif pole.received_s - self._manoeuvre_start_s > safety.POLICY_SWING_UP_LIMIT_S:
            self._wait(safety.swing_up_timeout(safety.POLICY_SWING_UP_LIMIT_S))

    def _fall(self, arm: ArmSample) -> None:
        self.falls += 1
        if self.actor.swings_up:
            self._go_on(State.SWINGING_UP, f"{safety.FELL.cause} The policy swings it up again.")
            self._centre_target()
        else:
            self._wait(safety.fall(arm.angle_rad, self.travel_rad()))

    def _go_on(self, state: State, cause: str) -> None:
        """The policy keeps driving, so nothing is reset."""
        self.state, self.cause, self._manoeuvre_start_s = state, cause, None
        self.on_change()

    def _take_over(self, arm: ArmSample, cause: str, state: State = _BALANCING) -> None:
        self.actor.reset()
        if self.actor.holds_arm:
            self.arm_target_rad = arm.angle_rad
            self._aim_at(arm.angle_rad)
        self._enter(state, cause)
        self._acts = True

    def _centre_target(self) -> None:
        """Between end stops, a policy that swings up can tell from its arm input where they are."""
        low_rad, high_rad = self.travel_rad()
        if self.actor.holds_arm and high_rad - low_rad < 2 * math.tau:
            self.arm_target_rad = self._wanted_target_rad = (low_rad + high_rad) / 2

    def _aim_at(self, angle_rad: float) -> None:
        travel_rad = self.travel_rad()
        self._wanted_target_rad = safety.arm_target_rad(angle_rad, self.arm_target_rad, travel_rad)

    def _move_target(self) -> None:
        reach_rad = TARGET_SPEED_RAD_S * self.steps * self._period_s
        low, high = self.arm_target_rad - reach_rad, self.arm_target_rad + reach_rad
        self.arm_target_rad = min(max(self._wanted_target_rad, low), high)

    def _follow_faults(self) -> None:
        self.fault = fault = self._latched or self._device_fault
        if fault:
            if not self._is_counted and fault.code not in _NO_NEW_FAULT:
                self._is_counted = True
                self.faults += 1
            is_news = fault.code is not Code.SERVO_RESETTING
            self._enter(_FAULT, fault.message, fault if is_news else self.last_stop)
        elif self.state is _FAULT:
            self._is_counted = False
            was_asked = self.last_stop and self.last_stop.code is Code.STOP_REQUESTED
            self._wait(self.last_stop, "It has been reset." if was_asked else "That has cleared.")

    def _wait(self, stop: Fault | None = None, note: str = "") -> None:
        self._why_waiting = f"{stop.cause} {note}".strip() if stop else ""
        self._enter(_WAITING, f"{self._why_waiting} {self._how_to_start}".lstrip(), stop)

    def _explain_waiting(self, advice: str) -> None:
        cause = f"{self._why_waiting} {advice}".lstrip()
        if cause != self.cause:
            self.cause = cause
            self.on_change()

    def _enter(self, state: State, cause: str, stop: Fault | None = None) -> None:
        changed = (state, cause) != (self.state, self.cause)
        self.state, self.cause, self.last_stop = state, cause, stop
        self.velocity_rad_s, self._acts = None, False
        self._manoeuvre = self._manoeuvre_start_s = None
        self._start_rule.reset()
        self._safety.reset()
        if changed:
            self.on_change()
