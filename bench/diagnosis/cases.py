"""What is done to a healthy scenario, and the finding that is then right."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from bench.diagnosis.scenario import (
    RSL_RL_POLICY,
    RecordedRun,
    Scenario,
    healthy_scenario,
    near_the_reference,
)
from rip_bringup.assets import SHIPPED_POLICY
from rip_common.faults import Code, Fault
from rip_common.signals import PoleSample
from rip_control.loop import ControlLoop
from rip_policy.model import load_policy
from rip_sim.world import World

Change = Callable[[Scenario, random.Random], object]

# These describe the readings, and so are true of any run that went wrong.
_SYMPTOMS = {"fell", "faulted", "oscillation", "saturated_servo"}


@dataclass(frozen=True)
class StudyCase:
    name: str
    change: Change
    kind: str | None = None  # of the right first finding; None: there must be no finding
    also_true: tuple[str, ...] = ()  # other causes that it has, which may follow
    mattered: Callable[[RecordedRun], bool] = lambda _: True  # if not, another rig is drawn

    def run(self, seed: int) -> RecordedRun:
        rng = random.Random(f"{self.name} {seed}")
        while True:
            scenario = healthy_scenario(rng)
            self.change(scenario, rng)
            run = scenario.run()
            if self.mattered(run):
                return run

    def is_right(self, kinds: list[str]) -> bool:
        return kinds[:1] == ([self.kind] if self.kind else [])

    def false_findings(self, kinds: list[str]) -> list[str]:
        true = {self.kind, *self.also_true, *_SYMPTOMS} if self.kind else set()
        return [kind for kind in kinds if kind not in true]


def _fell(run: RecordedRun) -> bool:
    return run.states[-1].falls > 0


def _went_flat_out(run: RecordedRun) -> bool:
    return bool(abs(run.ticks["action"]).max() >= 1)


def _either_sign(rng: random.Random, low: float, high: float) -> float:
    return rng.choice([-1, 1]) * rng.uniform(low, high)


def _alter_readings(scenario: Scenario, alter: Callable[[PoleSample], PoleSample]) -> None:
    """As a driver of the user's own could."""

    def prepare(_: World, loop: ControlLoop) -> None:
        read = loop.imu.read
        loop.imu.read = lambda now_s: (pole := read(now_s)) and alter(pole)  # type: ignore[method-assign]

    scenario.prepare = prepare


def _faults(*names: str, lasting: bool = False) -> Change:
    def change(scenario: Scenario, rng: random.Random) -> None:
        def inject(world: World, _: ControlLoop) -> None:
            for name in names:
                world.inject(name, math.inf if lasting else 0)

        scenario.events.append((0 if lasting else rng.uniform(0.5, 2.5), inject))

    return change


def _swung_up(scenario: Scenario, rng: random.Random) -> None:
    scenario.policy, scenario.start = load_policy(SHIPPED_POLICY), "swing-up"
    scenario.world = replace(scenario.world, mechanics=near_the_reference(rng))
    scenario.events = [(time_s + 1, event) for time_s, event in scenario.events]
    scenario.seconds = rng.uniform(5, 8)
    scenario.measure_rig()


def _heavy_pole(scenario: Scenario, rng: random.Random) -> None:
    _swung_up(scenario, rng)
    scenario.start, times = rng.choice(["lift", "swing-up"]), rng.uniform(10, 14)
    light = scenario.world.mechanics
    heavy = {key: times * getattr(light, key) for key in ("pole_mass_kg", "pole_inertia_kg_m2")}
    scenario.change("mechanics", **heavy)


def _clock_off(scenario: Scenario, rng: random.Random) -> None:
    rate = 1 + _either_sign(rng, 0.005, 0.02)
    _alter_readings(scenario, lambda pole: replace(pole, device_time_s=rate * pole.device_time_s))


def _tilted_base(scenario: Scenario, rng: random.Random) -> None:
    tilt_rad, azimuth_rad = math.radians(rng.uniform(1, 3)), rng.uniform(-3, 3)
    scenario.change("mechanics", base_tilt_rad=tilt_rad, base_tilt_azimuth_rad=azimuth_rad)


def _let_go_late(scenario: Scenario, rng: random.Random) -> None:
    def let_go(world: World, _: ControlLoop) -> None:
        world.hand.holding = False

    scenario.events += [
        (0, lambda world, _: world.hand.move_to(world.plant.pole_rad, lets_go=False)),
        (rng.uniform(0.05, 0.2), let_go),
    ]


def _arm_moved(scenario: Scenario, rng: random.Random) -> None:
    turn_rad = _either_sign(rng, 0.5, 3)
    scenario.events.append(
        (
            0.5,
            lambda _, loop: loop.controller.move_arm_to(loop.controller.arm_target_rad + turn_rad),
        )
    )


def _stopped(scenario: Scenario, rng: random.Random) -> None:
    stop = Fault(Code.STOP_REQUESTED, "Stopped.", latched=True)
    scenario.events.append((rng.uniform(0.5, 5), lambda _, loop: loop.controller.stop(stop)))


def _never_lifted(scenario: Scenario, _: random.Random) -> None:
    scenario.start = "never"


def _knock(scenario: Scenario, rng: random.Random) -> None:
    rate_rad_s = _either_sign(rng, 1, 2.5) * scenario.world.mechanics.natural_frequency_rad_s
    scenario.events.append((rng.uniform(0.2, 4), lambda world, _: world.push(rate_rad_s)))


def _shove(scenario: Scenario, rng: random.Random) -> None:
    """Spread over 40 to 120 ms, as a finger's is."""
    rate_rad_s = _either_sign(rng, 1.2, 2) * scenario.world.mechanics.natural_frequency_rad_s
    start_s, steps = rng.uniform(1, 4), rng.randint(20, 60)
    scenario.events += [
        (start_s + 0.002 * step, lambda world, _: world.push(rate_rad_s / steps))
        for step in range(steps)
    ]


def _short_arm(scenario: Scenario, rng: random.Random) -> None:
    """With a pole as short, under a policy trained for the reference rig."""
    scenario.policy = load_policy(rng.choice([SHIPPED_POLICY, RSL_RL_POLICY]))
    frequency_rad_s, arm_m = rng.uniform(7, 13), rng.uniform(0.04, 0.1)
    swing = {"natural_frequency_rad_s": frequency_rad_s}
    mechanics = replace(near_the_reference(rng).matching(swing), arm_length_m=arm_m)
    scenario.world, scenario.rig_file = replace(scenario.world, mechanics=mechanics), {}


def _flipped_action(scenario: Scenario, _: random.Random) -> None:
    scenario.contract_changes = {"action_sign": -1}


def _flipped_action_after_swing_up(scenario: Scenario, rng: random.Random) -> None:
    _swung_up(scenario, rng)
    _flipped_action(scenario, rng)


def _flipped_servo(scenario: Scenario, _: random.Random) -> None:
    scenario.rig_file["motor"] = {"direction": 1}


def _wrong_gyro(scenario: Scenario, rng: random.Random) -> None:
    scale = rng.choice([-1, -1, 0.5, 2])
    _alter_readings(scenario, lambda pole: replace(pole, rate_rad_s=scale * pole.rate_rad_s))


def _tilt_bias(scenario: Scenario, rng: random.Random) -> None:
    scenario.change("imu", angle_bias_rad=math.radians(_either_sign(rng, 0.8, 3)))


def _gross_tilt_bias(scenario: Scenario, rng: random.Random) -> None:
    scenario.change("imu", angle_bias_rad=math.radians(_either_sign(rng, 4, 7)))


def _gyro_bias(scenario: Scenario, rng: random.Random) -> None:
    scenario.change("imu", gyro_bias_rad_s=_either_sign(rng, 0.13, 0.3))


def _late_imu(scenario: Scenario, rng: random.Random) -> None:
    trained_s = scenario.policy.contract.trained_delay_s
    scenario.change("imu", delay_s=trained_s + rng.randint(12, 50) / 1000)


def _lagging_servo(scenario: Scenario, rng: random.Random) -> None:
    scenario.change("servo_model", lag_s=rng.uniform(0.08, 0.15))


def _low_velocity_limit(scenario: Scenario, rng: random.Random) -> None:
    """As low as the driver accepts, and a firm tap."""
    rate_rad_s = _either_sign(rng, 0.22, 0.27) * scenario.world.mechanics.natural_frequency_rad_s
    scenario.change("servo", registers={"velocity_limit": rng.randint(165, 190)})
    scenario.events, scenario.seconds = [(0.6, lambda world, _: world.push(rate_rad_s))], 2


def _low_pwm_limit(scenario: Scenario, rng: random.Random) -> None:
    """So low that a light tap needs more. The driver would restore it as it connects."""
    limit = rng.randint(80, 150)

    def lower(world: World, _: ControlLoop) -> None:
        world.servo.table["pwm_limit"] = limit
        world.servo.firmware.shaft.drive()

    scenario.events += [(0, lower), (0.6, lambda world, _: world.push())]


def _hinge_friction(scenario: Scenario, rng: random.Random) -> None:
    rubbing = scenario.world.mechanics.matching({"dry_friction_rad_s2": rng.uniform(0.8, 3)})
    scenario.world = replace(scenario.world, mechanics=rubbing)


def _loose_horn(scenario: Scenario, rng: random.Random) -> None:
    play_rad = math.radians(rng.uniform(2, 5))
    scenario.prepare = lambda world, _: world.plant.loosen_horn(play_rad)


def _gap_after_a_tap(scenario: Scenario, rng: random.Random) -> None:
    rate_rad_s = _either_sign(rng, 0.22, 0.27) * scenario.world.mechanics.natural_frequency_rad_s
    start_s, gap_s = rng.uniform(0.5, 1), rng.uniform(0.12, 0.145)
    scenario.seconds = start_s + 1
    scenario.events = [
        (start_s, lambda world, _: world.push(rate_rad_s)),
        (start_s + rng.uniform(0, 0.03), lambda world, _: world.inject("imu-silent", gap_s)),
    ]


_WORN_OUT = ("hot-servo", "low-voltage", "low-battery")

CASES = (
    StudyCase("healthy", lambda *_: None),
    StudyCase("healthy, swung up", _swung_up),
    StudyCase("healthy, a pole 10 to 14 times as heavy", _heavy_pole),
    StudyCase("healthy, the sensor's clock 0.5 to 2 % off", _clock_off),
    StudyCase("healthy, the base 1 to 3° off level", _tilted_base),
    StudyCase("healthy, let go late", _let_go_late),
    StudyCase("healthy, the arm's target moved", _arm_moved),
    StudyCase("healthy, stopped by the user", _stopped),
    StudyCase("never lifted", _never_lifted, "never_balanced"),
    StudyCase("knocked", _knock, "knocked", mattered=_fell),
    StudyCase("shoved", _shove, "knocked", mattered=_fell),
    StudyCase("an arm too short for the policy", _short_arm, "weak_policy", mattered=_fell),
    StudyCase("action's sign flipped", _flipped_action, "wrong_hand"),
    StudyCase("action's sign flipped, swung up", _flipped_action_after_swing_up, "wrong_hand"),
    StudyCase(
        "mirrored rig",
        lambda each, _: each.change("mechanics", handedness="mirrored"),
        "wrong_hand",
    ),
    StudyCase("servo's direction flipped", _flipped_servo, "wrong_hand"),
    StudyCase("gyro's sign or scale", _wrong_gyro, "wrong_gyro", ("never_balanced",)),
    StudyCase("tilt bias", _tilt_bias, "sensor_bias"),
    StudyCase("gross tilt bias", _gross_tilt_bias, "sensor_bias"),
    StudyCase("gyro bias", _gyro_bias, "sensor_bias"),
    StudyCase("late IMU", _late_imu, "delay"),
    StudyCase("lagging servo", _lagging_servo, "lagging_servo"),
    StudyCase(
        "low Velocity Limit", _low_velocity_limit, "saturated_servo", mattered=_went_flat_out
    ),
    StudyCase("low PWM Limit", _low_pwm_limit, "weak_servo"),
    StudyCase("hinge friction", _hinge_friction, "hinge_friction"),
    StudyCase("loose horn", _loose_horn, "play"),
    StudyCase("blocked arm", _faults("arm-blocked"), "blocked_arm"),
    StudyCase("lost frames", _faults("imu-loss", lasting=True), "lost_frames"),
    StudyCase("radio gaps", _faults("imu-gaps", lasting=True), "lost_frames"),
    StudyCase("one long gap after a tap", _gap_after_a_tap, "lost_frames", mattered=_fell),
    StudyCase("bunched frames", _faults("imu-bursts", lasting=True), "bunched_frames"),
    StudyCase("lost bus packets", _faults("bus-loss", lasting=True), "lost_replies"),
    StudyCase("hot servo", _faults("hot-servo"), "hot_servo"),
    StudyCase("low voltage", _faults("low-voltage"), "low_voltage"),
    StudyCase("low battery", _faults("low-battery"), "low_battery"),
    StudyCase("all three", _faults(*_WORN_OUT), "low_voltage", ("hot_servo", "low_battery")),
    StudyCase("silent IMU", _faults("imu-silent"), "faulted"),
    StudyCase("stuck IMU", _faults("imu-stuck"), "faulted"),
    StudyCase("detached IMU", _faults("imu-detached"), "faulted"),
    StudyCase("bus cut", _faults("bus-cut"), "faulted"),
    StudyCase("servo alert", _faults("servo-alert"), "faulted"),
    StudyCase("supply sag", _faults("supply-sag"), "low_voltage"),
    StudyCase("brown-out", _faults("brown-out"), "faulted"),
)
