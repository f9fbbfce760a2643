"""Swings up and holds a pole with a 15 g IMU at its tip, under many laws of sensor fusion."""

import argparse
import itertools
import math
import random
from dataclasses import dataclass, replace
from typing import Any, get_args, get_type_hints

import numpy as np

from bench.tables import print_table
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_common.identified import Measured
from rip_common.mechanics import REFERENCE_MECHANICS, Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import ServoModel
from rip_common.signals import State, shortest_angle
from rip_control.motions.swing_up import SwingUp
from rip_control.safety import swing_up_limit_s
from rip_control.stepping import run_for
from rip_policy.model import load_policy
from rip_policy.policy import Policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import EbimuSettings, World, WorldSettings

_FIRST_SEED = 7000  # the filter was tuned on seeds below 100
_IMU_KG = 0.015
_TIME_CONSTANTS_S = (0.5, 2.0, 20.0)
_PROTECTIONS = get_args(get_type_hints(EbimuSettings)["protection"])


@dataclass(frozen=True)
class HoldResult:
    held: bool
    error_rad: float  # of the angle that the policy was given, as it took over


def with_imu_at_the_tip(rod_m: float, rod_kg: float, arm_m: float) -> Mechanics:
    return replace(
        REFERENCE_MECHANICS,
        arm_length_m=arm_m,
        pole_length_m=rod_m,
        pole_mass_kg=rod_kg + _IMU_KG,
        pole_com_m=rod_m * (rod_kg / 2 + _IMU_KG) / (rod_kg + _IMU_KG),
        pole_inertia_kg_m2=rod_m**2 * (rod_kg / 3 + _IMU_KG),
    )


def random_world(seed: int, **fusion: Any) -> tuple[World, Rig]:
    """And its rig file, with what set-up measures up to 3 and 8 % off."""
    draw = random.Random(seed).uniform
    rod_m = draw(0.2, 0.35)
    mechanics = with_imu_at_the_tip(rod_m, rod_m * draw(0.08, 0.2), draw(0.13, 0.2))
    mechanics = replace(
        mechanics,
        pole_friction_nm=mechanics.pole_inertia_kg_m2 * draw(0, 0.2),
        base_tilt_rad=math.radians(draw(0, 2)),
        base_tilt_azimuth_rad=draw(-math.pi, math.pi),
    )
    imu = EbimuSettings(
        delay_s=draw(0, 0.006),
        gyro_bias_rad_s=draw(-0.03, 0.03),
        gyro_scale=draw(0.98, 1.02),
        fusion_drift_rad_s=draw(-0.002, 0.002),
        height_m=rod_m,
        **fusion,
    )
    measured = Measured(
        natural_frequency_rad_s=mechanics.natural_frequency_rad_s * draw(0.97, 1.03),
        coupling=mechanics.coupling * draw(0.92, 1.08),
    )
    settings = WorldSettings(mechanics, ServoModel(lag_s=draw(0.03, 0.055)), imu=imu, seed=seed)
    return World(settings), Rig(measured=measured)


def attempt(policy: Policy, world: World, rig: Rig, hold_s: float, *, by_hand: bool) -> HoldResult:
    """Half way through the hold, the pole is tapped."""
    with open_loop(LockstepHost(world), on_lockstep_ports(rig), policy, policy.contract) as loop:
        controller, plant = loop.controller, world.plant
        run_for(loop, 0.05)
        if by_hand:
            world.lift()
        else:
            controller.swing_up(SwingUp(rig, "reference"))
        ticks = run_for(
            loop, swing_up_limit_s(rig) + 1, lambda: controller.state is State.BALANCING
        )
        error_rad = abs(shortest_angle(ticks["pole_rad"][-1] - plant.pole_rad))
        run_for(loop, hold_s / 2, lambda: controller.state is not State.BALANCING)
        world.push()
        run_for(loop, hold_s / 2, lambda: controller.state is not State.BALANCING)
        is_up = abs(shortest_angle(plant.pole_rad)) < 0.2
        return HoldResult(controller.state is State.BALANCING and is_up, error_rad)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=10, help="for each row")
    parser.add_argument("--hold", type=float, default=10.0, metavar="SECONDS")
    parser.add_argument("--first-seed", type=int, default=_FIRST_SEED)
    parser.add_argument("--by-hand", action="store_true", help="lift the pole instead")
    parser.add_argument("--contract", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    policy = load_policy(SHIPPED_POLICY, arguments.contract)
    seeds, rows = itertools.count(arguments.first_seed), []
    for time_s, protection in itertools.product(_TIME_CONSTANTS_S, _PROTECTIONS):
        outcomes = []
        for seed in itertools.islice(seeds, arguments.rigs):
            world, rig = random_world(seed, fusion_time_s=time_s, protection=protection)
            outcomes.append(attempt(policy, world, rig, arguments.hold, by_hand=arguments.by_hand))
        errors_deg = np.degrees([each.error_rad for each in outcomes])
        held = f"{sum(each.held for each in outcomes)} of {len(outcomes)}"
        errors = f"{np.median(errors_deg):.1f}°", f"{errors_deg.max():.1f}°"
        rows.append([f"{time_s:g} s", protection, held, *errors])
    print_table(["Time constant", "Protection", "Held", "Error at take-over", "Worst"], rows)


if __name__ == "__main__":
    main()
