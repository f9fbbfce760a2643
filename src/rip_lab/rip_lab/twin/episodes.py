"""Draws episodes from ranges. It is all NumPy, so a new rig needs no new compilation."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from rip_common.current_mode import bounding_duty
from rip_common.errors import RipError
from rip_common.mechanics import GRAVITY_M_S2
from rip_common.servo_model import DUTY_S_RAD_PER_P_GAIN, ServoSpec
from rip_common.timing import TICK_S
from rip_control.states import TARGET_SPEED_RAD_S
from rip_lab.twin.physics import IDEAL_DRIVE, Motion, Physics, Pole, ServoParameters, Value
from rip_lab.twin.randomisation import Ranges, Span
from rip_lab.twin.ranges import ideal_reach_rad
from rip_policy.contract import Contract

SENSOR_NOISE_STD = Motion(
    pole_rad=0.000435, pole_rate_rad_s=0.005, arm_rad=0.0, arm_rate_rad_s=0.01
)

RECIPE_TILT_RAD = math.radians(20)  # the published recipe starts within this

_LONG_DELAY_SHARE = 0.5
_HIGH_GAIN_SCALE = 1.3
_BURST_GOES_ON = 0.5
_MAX_START_RAD = math.radians(35)
_MAX_CATCH_RAD = math.radians(40)
_HANDOVER_SPEED_SHARE = 0.645  # of top speed: 5 rad/s on an XM430-W210

_Array = NDArray[Any]

# Each value of these gets a compilation of its own.
jax.tree_util.register_static(Contract)
jax.tree_util.register_static(ServoSpec)


class CurrentMode(NamedTuple):
    """What the servo needs to follow a torque."""

    spec: ServoSpec
    max_duty: Value


class PoleEncoder(NamedTuple):
    """An encoder on the pole. In a batch, a resolution of 0 stands for an IMU."""

    resolution_rad: Value
    edge_rad: Value  # where upright lies within a count


class Episodes(NamedTuple):
    """All that stays fixed through an episode. The last axis of every array is the batch.

    A delay is a row of weights, one for each age in ticks, that add up to 1.
    """

    contract: Contract
    physics: Physics
    current_mode: CurrentMode | None  # for a torque action
    top_speed_rad_s: Value  # bounds the goal
    nominal_lag_s: Value
    start: Motion
    start_goal_rad_s: Value  # what swing-up was commanding when it handed over
    command_lag_s: Value
    action_delay: Value
    attitude_delay: Value
    gyro_delay: Value
    encoder_delay: Value
    pole_encoder: PoleEncoder | None
    bias: Motion
    noise_scale: Value
    lost_frame_share: Value
    push_tick: Value
    push_rad_s: Value
    target_start_rad: Value  # the policy's arm angle is measured from the target
    target_move_tick: Value
    target_move_rad: Value

    @property
    def action_delay_s(self) -> Value:
        return TICK_S * delay_ticks(self.action_delay)

    def target_rad(self, tick: Value) -> Value:
        reach_rad = (TARGET_SPEED_RAD_S * TICK_S * (tick - self.target_move_tick)).clip(0)
        return self.target_start_rad + self.target_move_rad.clip(-reach_rad, reach_rad)


class StepNoise(NamedTuple):
    """The random numbers that are drawn afresh for each tick."""

    sensor: Value  # standard normal: pole, pole rate, arm rate
    frame: Value  # uniform: the frame is lost when this is under the episode's share


def draw_step_noise(random: np.random.Generator, ticks: int, count: int) -> StepNoise:
    sensor = random.standard_normal((ticks, 3, count), np.float32)
    frame, goes_on = random.random((2, ticks, count), np.float32)
    # A tick that keeps the number before it makes losses come in bursts, at the same share.
    drawn_at = np.maximum.accumulate((goes_on > _BURST_GOES_ON) * np.arange(ticks)[:, None])
    return StepNoise(sensor, np.take_along_axis(frame, drawn_at, 0))


def delay_weights(ticks: _Array, depth: int) -> _Array:
    return np.eye(depth, dtype=np.float32)[:, ticks.astype(int)]


def delay_ticks(weights: Value) -> Value:
    return np.arange(len(weights)) @ weights


def servo_lag_s(physics: Physics, command_lag_s: Value) -> Value:
    """How far the arm's speed trails its goal on average, without the dead time."""
    servo = physics.servo
    loop_rate_per_s = servo.ki * servo.stall_torque_nm / servo.damping_nm_s_rad
    return command_lag_s + (servo.ki > 0) / (loop_rate_per_s + 1e-9)


def draw_episodes(ranges: Ranges, random: np.random.Generator, count: int) -> Episodes:
    if (rate_hz := ranges.contract.rate_hz) > 1 / TICK_S:
        raise RipError(
            f"The twin's sensor runs at {1 / TICK_S:g} Hz, so it cannot feed a policy at "
            f"{rate_hz:g} Hz. Lower rate_hz."
        )
    draw = _Sampler(random, count)
    is_torque = ranges.contract.action == "torque"
    current_mode = CurrentMode(ranges.servo, bounding_duty(ranges.servo, ranges.top_speed_rad_s))
    has_pi = draw.bernoulli(ranges.velocity_loop_share) | is_torque  # an ideal drive takes speeds
    slow = draw.bernoulli(ranges.slow_drive_share)
    # A policy is likeliest to chatter on these, and chance alone would hardly ever draw one.
    high_gain = ~has_pi & ~slow & draw.bernoulli(ranges.high_gain_share)
    physics = _physics(ranges, draw, has_pi, high_gain)
    lags_s = draw.uniform(ranges.slow_lag_s), draw.uniform(ranges.command_lag_s)
    command_lag_s = ~has_pi * np.where(slow, *lags_s)
    lag_s = servo_lag_s(physics, command_lag_s)

    action_ticks, imu_ticks = (
        draw.ticks(span_s) % np.where(high_gain, 3, np.inf)
        for span_s in (ranges.action_delay_s, ranges.imu_delay_s)
    )
    headroom_s = (ranges.max_total_delay_s - lag_s - TICK_S * (action_ticks + imu_ticks)).clip(0)
    added_s = (
        ~high_gain * draw.bernoulli(_LONG_DELAY_SHARE) * headroom_s * draw.uniform((0, 1)) ** 0.5
    )
    action_ticks += np.round(added_s / TICK_S)
    skew_ticks = draw.ticks((-ranges.attitude_skew_s, ranges.attitude_skew_s))
    imu_depth = _depth(ranges.imu_delay_s[1] + ranges.attitude_skew_s, 20)

    zero, arm_rad = np.zeros(count), draw.uniform(ranges.arm_start_rad)
    count_rad = ranges.pole_resolution_rad
    episodes = Episodes(
        contract=ranges.contract,
        physics=physics,
        current_mode=current_mode if is_torque else None,
        top_speed_rad_s=ranges.top_speed_rad_s,
        nominal_lag_s=ranges.nominal_lag_s,
        start=Motion(draw.within(RECIPE_TILT_RAD), draw.within(0.5), arm_rad, draw.within(0.5)),
        start_goal_rad_s=zero,
        command_lag_s=command_lag_s,
        action_delay=delay_weights(
            action_ticks, _depth(max(ranges.action_delay_s[1], ranges.max_total_delay_s), 96)
        ),
        attitude_delay=delay_weights((imu_ticks + skew_ticks).clip(0), imu_depth),
        gyro_delay=delay_weights(imu_ticks, imu_depth),
        encoder_delay=delay_weights(
            draw.ticks(ranges.encoder_delay_s), _depth(ranges.encoder_delay_s[1], 4)
        ),
        pole_encoder=PoleEncoder(count_rad, draw.within(count_rad / 2)) if count_rad else None,
        bias=Motion(
            draw.within(ranges.pole_bias_rad),
            draw.within(ranges.pole_rate_bias_rad_s),
            draw.within(ranges.arm_bias_rad),
            draw.within(ranges.arm_rate_bias_rad_s),
        ),
        noise_scale=draw.uniform(ranges.noise_scale),
        lost_frame_share=draw.uniform(ranges.lost_frame_share),
        push_tick=zero,
        push_rad_s=zero,
        target_start_rad=zero,
        target_move_tick=zero,
        target_move_rad=zero,
    )
    if ranges.varied_tasks:
        # Long dead times leave a policy that must also suit short ones less than the best reach.
        dead_time_s = TICK_S * (action_ticks + imu_ticks) + 0.5 * added_s
        reach_rad = _reach_rad(episodes, dead_time_s, np.where(has_pi, 0.4, 0.8) * lag_s)
        episodes = _with_tasks(episodes, draw, reach_rad)
    drawn: Episodes = jax.tree.map(lambda leaf: np.asarray(leaf + zero, np.float32), episodes)
    return drawn


class _Sampler(NamedTuple):
    """Draws one value for each episode."""

    random: np.random.Generator
    size: int

    def uniform(self, span: Span) -> _Array:
        return self.random.uniform(*span, self.size)

    def log_uniform(self, span: Span) -> _Array:
        return np.exp(self.uniform((math.log(span[0]), math.log(span[1]))))

    def within(self, limit: float) -> _Array:
        return self.uniform((-limit, limit))

    def bernoulli(self, share: float) -> _Array:
        return self.uniform((0, 1)) < share

    def ticks(self, span_s: Span) -> _Array:
        low, high = (round(end_s / TICK_S) for end_s in span_s)
        return self.random.integers(low, high + 1, self.size).astype(float)


def _depth(longest_s: float, block: int) -> int:
    """The recipe's three ticks, or whole blocks, so that most rigs share one compilation."""
    needed = round(longest_s / TICK_S) + 2
    return needed if needed <= 4 else block * math.ceil(needed / block)


def _physics(ranges: Ranges, draw: _Sampler, has_pi: _Array, high_gain: _Array) -> Physics:
    nominal, spec = ranges.mechanics, ranges.servo
    pole_scale = draw.log_uniform(ranges.frequency_scale) ** -2
    arm_scale = draw.log_uniform(ranges.arm_length_scale)
    pole_kg = nominal.pole_mass_kg * draw.uniform(ranges.mass_scale)
    added_arm_kg = nominal.arm_mass_kg * (draw.uniform(ranges.mass_scale) - 1)
    added_pole_kg_m2 = (pole_kg - nominal.pole_mass_kg) * nominal.pole_com_m**2
    pole_kg_m2 = (nominal.pole_inertia_kg_m2 + added_pole_kg_m2) * pole_scale**2
    arm_kg_m2 = nominal.arm_inertia_kg_m2 + added_arm_kg * nominal.arm_com_m**2
    moment_kg_m = pole_kg * nominal.pole_com_m * pole_scale

    def friction(span: Span | None, own: float) -> _Array:
        return draw.uniform(span) if span else np.asarray(own / pole_kg_m2)

    pole = Pole(
        np.sqrt(GRAVITY_M_S2 * moment_kg_m / pole_kg_m2),
        moment_kg_m * nominal.arm_length_m * arm_scale / pole_kg_m2,
        friction(ranges.viscous_friction_per_s, nominal.pole_damping_nm_s_rad),
        friction(ranges.dry_friction_rad_s2, nominal.pole_friction_nm),
    )
    loop = ServoParameters(
        gain=1.0,
        kp=DUTY_S_RAD_PER_P_GAIN * draw.log_uniform(ranges.loop_p_gain),
        ki=1 / (spec.speed_per_duty_rad_s * draw.log_uniform(ranges.loop_lag_s)),
        stall_torque_nm=spec.stall_torque_nm * draw.uniform(ranges.supply_scale),
        damping_nm_s_rad=spec.back_emf_nm_s_rad + spec.damping_nm_s_rad,
        armature_kg_m2=spec.armature_kg_m2 * draw.uniform(ranges.armature_scale),
        dry_friction_nm=draw.log_uniform(ranges.servo_friction_nm),
        backlash_rad=draw.uniform(ranges.backlash_rad),
    )
    servo = ServoParameters(
        *(np.where(has_pi, *pair) for pair in zip(loop, IDEAL_DRIVE, strict=True))
    )
    return Physics(
        pole,
        servo._replace(
            gain=draw.uniform(ranges.servo_gain) * np.where(high_gain, _HIGH_GAIN_SCALE, 1)
        ),
        pole_kg_m2,
        (arm_kg_m2 + pole_kg * nominal.arm_length_m**2) * arm_scale**2,
    )


def _reach_rad(episodes: Episodes, dead_time_s: _Array, lag_s: _Array) -> _Array:
    """About the largest tilt from which the arm, at its top speed, still gets under the pole."""
    frequency = episodes.physics.pole.natural_frequency_rad_s
    servo = episodes.physics.servo
    top_rad_s = np.minimum(episodes.top_speed_rad_s, servo.stall_torque_nm / servo.damping_nm_s_rad)
    ideal_rad = ideal_reach_rad(episodes.physics.pole, top_rad_s, np)
    reach_rad: _Array = ideal_rad * np.exp(-frequency * dead_time_s) / (1 + frequency * lag_s)
    return reach_rad.clip(max=_MAX_START_RAD)


def _with_tasks(episodes: Episodes, draw: _Sampler, reach_rad: _Array) -> Episodes:
    """Each episode is one of: recover, hold still, take over, follow the target, stand a push."""
    task = draw.random.choice(5, draw.size, p=(0.35, 0.25, 0.15, 0.15, 0.1))
    recover, hold, take_over, follow, push = (task == index for index in range(5))
    pole = episodes.physics.pole
    frequency, side = pole.natural_frequency_rad_s, np.sign(draw.within(1))

    tilt_rad = reach_rad * np.where(recover, side * draw.uniform((0, 1)) ** 0.4, draw.within(0.1))
    # Swing-up hands over a pole that is about to coast to the top, with the arm still turning.
    coast_rad = take_over * (reach_rad * draw.within(1.8)).clip(-_MAX_CATCH_RAD, _MAX_CATCH_RAD)
    turning_rad_s = draw.within(_HANDOVER_SPEED_SHARE * episodes.top_speed_rad_s)
    arm_rate_rad_s = np.where(take_over, turning_rad_s, draw.within(0.2))
    pole_rate_rad_s = frequency * (take_over * reach_rad * draw.within(0.5) - coast_rad)
    pole_rate_rad_s -= take_over * pole.coupling * arm_rate_rad_s * np.cos(coast_rad)
    arm_rad = episodes.start.arm_rad

    # The worst biases matter most, and now and then the IMU sits askew on the pole.
    bias = Motion(*(np.where(hold, 1.1 * np.sign(b) * np.abs(b).max(), b) for b in episodes.bias))
    askew = np.where(~hold & draw.bernoulli(0.2), 4, 1)
    return episodes._replace(
        start=Motion(tilt_rad + coast_rad, pole_rate_rad_s, arm_rad, arm_rate_rad_s),
        start_goal_rad_s=take_over * arm_rate_rad_s,
        bias=bias._replace(pole_rad=askew * bias.pole_rad),
        push_tick=draw.ticks((0.2, 1.0)),
        push_rad_s=push * frequency * reach_rad * draw.within(0.8),
        target_start_rad=arm_rad + (follow | push) * draw.bernoulli(0.4) * draw.within(math.pi),
        target_move_tick=draw.ticks((0, 0.5)),
        target_move_rad=follow * draw.within(math.pi),
    )
