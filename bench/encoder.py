"""An encoder on the pole: how quietly it balances, and how well random rigs are set up."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.identification_rigs import random_rig
from bench.tables import print_table
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_cli.commissioning.plan import carry_out, make_plan
from rip_common.errors import RipError
from rip_common.identified import SWING_KEYS
from rip_common.rig import Rig
from rip_common.signals import State
from rip_control.stepping import run_for
from rip_policy.model import load_policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import QuadratureSettings, World, WorldSettings

_LQR = Path(__file__).parents[1] / "examples" / "lqr.py"
_TAP_RAD_S = 1.0


def balance(world: World, rig: Rig, path: Path) -> tuple[float, float]:
    """The spread of the true tilt in degrees, and of the command. Raises if a tap stops it."""
    policy, tilts_rad = load_policy(path, (), rig), []
    with open_loop(LockstepHost(world), on_lockstep_ports(rig), policy, policy.contract) as loop:
        world.lift()
        run_for(loop, 3)
        ticks = run_for(loop, 5, lambda: tilts_rad.append(world.plant.pole_rad))
        world.push(_TAP_RAD_S)
        run_for(loop, 2)
        if loop.controller.state is not State.BALANCING:
            raise RipError(loop.controller.cause)
    return math.degrees(np.std(tilts_rad)), float(ticks["command_rad_s"].std())


def quietness(counts: int | None, path: Path, seeds: range) -> str:
    rig = Rig().with_encoder(counts)
    worlds = (WorldSettings.for_rig(rig, seed=s) for s in seeds)
    tilt_deg, command_rad_s = np.median([balance(World(each), rig, path) for each in worlds], 0)
    return f"{tilt_deg:.2f}°, {command_rad_s:.2f} rad/s"


def set_up_and_balance(seed: int) -> list[float]:
    """The errors of the frequency and the coupling, in per cent."""
    board = QuadratureSettings(1024, direction=1 if seed % 2 else -1)
    world = World(replace(random_rig(seed).world, imu=board))
    host, truth = LockstepHost(world), world.plant.mechanics
    values = carry_out(host, make_plan(host, on_lockstep_ports(Rig().with_encoder(1024))))
    values["imu"] = {key: each for key, each in values["imu"].items() if each is not None}
    balance(world, Rig.model_validate(values), _LQR)
    return [100 * abs(values["measured"][key] / getattr(truth, key) - 1) for key in SWING_KEYS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=12)
    parser.add_argument("--first-seed", type=int, default=1000, help="it was tuned below 100")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.rigs)
    found = []
    for seed in seeds:
        try:
            found.append(set_up_and_balance(seed))
        except RipError as error:
            print(f"Seed {seed}: {error}")
    print(f"{len(found)} of {len(seeds)} rigs were set up, balanced and took a tap.")
    print(f"Frequency and coupling, %: {np.median(found, 0).round(2)}, {np.max(found, 0).round(2)}")
    rows = [
        [str(counts or "IMU"), *(quietness(counts, p, seeds[:3]) for p in (SHIPPED_POLICY, _LQR))]
        for counts in (400, 1024, 4096, None)
    ]
    print_table(["Counts", "The shipped policy", "examples/lqr.py"], rows)


if __name__ == "__main__":
    main()
