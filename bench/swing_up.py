"""Swings up random mock rigs through the real drivers, and prints how it went."""

import argparse
import math
import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.one_policy import SetUpRig, random_world
from bench.tables import print_table
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.servo_model import ServoModel
from rip_common.signals import State
from rip_control.requests import Requests
from rip_control.safety import POLICY_SWING_UP_LIMIT_S
from rip_control.stepping import run_for
from rip_policy.model import load_policy
from rip_policy.policy import Policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import EbimuSettings, World, WorldSettings

_HOLD_S, _LIFTED_RAD = 3.0, math.radians(2)
_WITH_STOPS = Rig.model_validate({"safety": {"max_turns": 0.25, "arm_zero_deg": 180}})


@dataclass(frozen=True)
class Attempt:
    caught_s: float  # infinite if it gave up
    held: bool  # from the first catch on
    touches: int  # of an end stop


def attempt(policy: Policy, world: World, rig: Rig, hold_s: float, wait_s: float = 0.1) -> Attempt:
    with open_loop(LockstepHost(world), on_lockstep_ports(rig), policy, policy.contract) as loop:
        controller = loop.controller
        run_for(loop, wait_s)
        started_s = world.time_s
        Requests(controller, loop.servo, rig, use_mock_hardware=True).swing_up()
        run_for(
            loop, POLICY_SWING_UP_LIMIT_S + 1, lambda: controller.state is not State.SWINGING_UP
        )
        caught_s = world.time_s - started_s if controller.state is State.BALANCING else math.inf
        run_for(loop, hold_s, lambda: controller.state is not State.BALANCING)
        return Attempt(caught_s, controller.state is State.BALANCING, world.plant.stop_touches)


def near_the_reference_rig(
    policy: Policy, seed: int, hold_s: float = _HOLD_S, *, has_stops: bool = False
) -> Attempt:
    """On a rig a little unlike the one that the controller believes in."""
    rig = _WITH_STOPS if has_stops else Rig()
    draw, believed = random.Random(seed).uniform, rig.mechanics()
    mechanics = replace(
        believed,
        pole_inertia_kg_m2=believed.pole_inertia_kg_m2 * draw(0.95, 1.05),
        arm_length_m=believed.arm_length_m * draw(0.95, 1.05),
        pole_damping_nm_s_rad=draw(0.5e-4, 3e-4),
    )
    settings = WorldSettings.for_rig(
        rig,
        mechanics=mechanics,
        servo_model=ServoModel(lag_s=draw(0.005, 0.06), delay_s=draw(0, 0.004)),
        imu=EbimuSettings(delay_s=draw(0, 0.004), gyro_bias_rad_s=draw(-0.1, 0.1)),
        arm_rad=draw(-1, 1) * math.radians(80 if has_stops else 180),
        seed=seed,
    )
    world = World(settings)
    world.push(draw(-1, 1))
    return attempt(policy, world, rig, hold_s, wait_s=draw(0.01, 0.25))


def _row(name: str, attempts: list[Attempt]) -> list[str]:
    times_s = [each.caught_s for each in attempts if each.caught_s < math.inf]
    return [
        name,
        f"{len(times_s)} of {len(attempts)}",
        str(sum(each.held for each in attempts)),
        f"{np.median(times_s):.2f} s, {max(times_s):.2f} s",
        str(sum(each.touches > 0 for each in attempts)),
    ]


def after_set_up(path: Path, seeds: range) -> list[Attempt]:
    """Of the rigs that can be balanced: the policy holds a pole that is lifted, or swung up."""
    attempts = []
    for seed in seeds:
        try:
            rig = SetUpRig.of(random_world(seed))
        except RipError as error:
            print(f"{seed}: set-up refused it. {error}")
            continue
        policy = load_policy(path, rig=rig.rig)
        result = attempt(policy, World(rig.world), rig.rig, _HOLD_S)
        if result.held or rig.holds(policy, _LIFTED_RAD, _HOLD_S):
            attempts.append(result)
        if not result.held:
            print(f"{seed}, {rig.rig.motor.model}: {result}", flush=True)
    return attempts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=Path, nargs="?", default=SHIPPED_POLICY)
    parser.add_argument("--rigs", type=int, default=100, help="near the reference, in each row")
    parser.add_argument("--other-rigs", type=int, default=204)
    parser.add_argument("--first-seed", type=int, default=30000, help="tuning used lower ones")
    arguments = parser.parse_args()
    first, policy, rows = arguments.first_seed, load_policy(arguments.policy, rig=Rig()), []
    for name, has_stops in (("Near the reference", False), ("With end stops at ±90°", True)):
        if seeds := range(first, first + arguments.rigs):
            found = [near_the_reference_rig(policy, seed, has_stops=has_stops) for seed in seeds]
            rows.append(_row(name, found))
    if seeds := range(first, first + arguments.other_rigs):
        rows.append(_row("Any rig, after set-up", after_set_up(arguments.policy, seeds)))
    print_table(["Rigs", "Caught", "Held", "Median, slowest", "Touched a stop"], rows)


if __name__ == "__main__":
    main()
