"""The shipped policy after set-up alone, against one retrained for each rig.

All of it goes through the real drivers and the devices' bytes, on a virtual clock. The retrained
policy is `rip train`'s default for a perfect identification of the rig.
"""

import argparse
import math
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.identification_rigs import RandomRig, random_rig
from bench.tables import print_table
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_cli.commissioning.plan import carry_out, make_plan
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.rig_file import load_rig, update_rig_file
from rip_common.servo_model import SERVO_SPECS, W210
from rip_common.signals import State
from rip_control.loop import ControlLoop
from rip_control.requests import Requests
from rip_control.stepping import run_for
from rip_lab.evaluation.scenarios import varied
from rip_lab.trial import ANGLE_STEP_RAD, MAX_DELAY_S, MAX_RECOVERY_RAD, START_TILT_RAD, largest
from rip_lab.twin.threads import use_one_thread
from rip_policy.export import write_policy
from rip_policy.model import load_policy
from rip_policy.policy import Policy
from rip_sim.hand import LIFT_S
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import QuadratureSettings, World, WorldSettings

_TILT_RAD = math.radians(10)
_DELAY_STEP_S = 0.004


class Outcome(NamedTuple):
    """On one rig. The shares are the shipped policy's margins over the retrained one's."""

    balances: bool
    any_balances: bool
    standing_after_s: float
    shares: tuple[float, ...] = (math.nan, math.nan)


@dataclass(frozen=True)
class SetUpRig:
    """A mock rig, and the rig file that set-up wrote for it."""

    world: WorldSettings
    rig: Rig
    set_up_s: float

    @classmethod
    def of(cls, world: WorldSettings) -> "SetUpRig":
        host, sensor = LockstepHost(World(world)), _sensor(world)
        blank = on_lockstep_ports(Rig.model_validate({"imu": sensor}))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rig.yaml")
            update_rig_file(path, {"imu": sensor})
            update_rig_file(path, carry_out(host, make_plan(host, blank)))
            return cls(world, load_rig(path), host.now_s())

    def balances(self, policy: Policy) -> bool:
        return all(self.holds(policy, side * _TILT_RAD, 5) for side in (1, -1))

    def margins(self, policy: Policy) -> tuple[float, float]:
        """The recovery angle and the delay margin, to one side: both policies are odd functions."""
        return (
            largest(lambda tilt: self.holds(policy, tilt, 3), ANGLE_STEP_RAD, MAX_RECOVERY_RAD),
            largest(lambda s: self.holds(policy, START_TILT_RAD, 5, s), _DELAY_STEP_S, MAX_DELAY_S),
        )

    def holds(self, policy: Policy, tilt_rad: float, seconds: float, delay_s: float = 0) -> bool:
        """The pole is lifted, and let go at rest as the policy takes over."""
        with self._running(policy, delay_s) as (world, loop):
            controller = loop.controller
            world.hand.move_to(tilt_rad, lets_go=False)
            run_for(loop, LIFT_S + 0.1)
            controller.swing_up(lambda *_: None)
            run_for(loop, 1, lambda: controller.state is State.BALANCING)
            world.hand.holding = False
            world.plant.place_pole(tilt_rad, 0.0)
            run_for(loop, seconds, lambda: controller.state is not State.BALANCING)
            return controller.state is State.BALANCING

    def standing_after_s(self, policy: Policy) -> float:
        """From the start of set-up to a catch that then holds for 3 s."""
        with self._running(policy) as (world, loop):
            controller = loop.controller
            run_for(loop, 0.1)
            Requests(controller, loop.servo, self.rig, use_mock_hardware=False).swing_up()
            run_for(loop, 20, lambda: controller.state is not State.SWINGING_UP)
            caught_s = world.time_s
            run_for(loop, 3, lambda: controller.state is not State.BALANCING)
            return self.set_up_s + caught_s if controller.state is State.BALANCING else math.inf

    @contextmanager
    def _running(self, policy: Policy, delay_s: float = 0) -> Iterator[tuple[World, ControlLoop]]:
        servo = self.world.servo_model
        servo = replace(servo, delay_s=servo.delay_s + delay_s)
        world = World(replace(self.world, servo_model=servo))
        with open_loop(LockstepHost(world), self.rig, policy, policy.contract) as loop:
            yield world, loop


def random_world(seed: int) -> WorldSettings:
    """The servos take turns, with the spread of a W210. Every third rig has an encoder."""
    world, spec = random_rig(seed).world, list(SERVO_SPECS.values())[seed % len(SERVO_SPECS)]
    servo = replace(
        world.servo_model,
        spec=spec,
        lag_s=world.servo_model.lag_s * spec.factory_lag_s / W210.factory_lag_s,
        friction_nm=world.servo_model.friction_nm * spec.dry_friction_nm / W210.dry_friction_nm,
    )
    counts = random.Random(f"encoder {seed}").choice((1024, 2048, 4096))
    return replace(
        world, servo_model=servo, imu=world.imu if seed % 3 else QuadratureSettings(counts)
    )


def as_if_known(world: WorldSettings) -> Rig:
    rig = Rig.model_validate({"imu": _sensor(world)}).with_servo(world.servo_model.spec.name)
    truth = RandomRig(replace(world, mechanics=world.flaws.applied_to(world.mechanics))).truth
    lag_s = world.servo_model.lag_s_at(rig.motor.velocity_i_gain)
    return varied(rig, **truth | {"servo_lag_s": lag_s})


def _sensor(world: WorldSettings) -> dict[str, Any]:
    """All that the owner writes into the rig file."""
    if isinstance(world.imu, QuadratureSettings):
        return {"driver": "quadrature", "counts_per_turn": world.imu.counts_per_turn}
    return {}


def retrained(world: WorldSettings, path: Path) -> Policy:
    if not path.exists():
        from rip_lab.training.methods import Training, model_of  # only this needs JAX

        training = Training(as_if_known(world))
        write_policy(model_of(list(training)[-1].network), training.contract, path)
    return load_policy(path)


def in_words(margins: tuple[float, float]) -> str:
    return f"{math.degrees(margins[0]):.1f}°, {1000 * margins[1]:.0f} ms"


def examine(seed: int, shipped: Path, folder: Path, *, with_margins: bool) -> Outcome:
    rig = SetUpRig.of(random_world(seed))
    policy = load_policy(shipped, rig=rig.rig)
    balances, standing_s = rig.balances(policy), rig.standing_after_s(policy)
    outcome = Outcome(balances, balances, standing_s)
    words = ["balances" if balances else "falls", f"stands after {standing_s:.1f} s"]
    if with_margins or not balances:
        own = retrained(rig.world, folder / f"{seed}.onnx")
        if not balances:
            outcome = outcome._replace(any_balances=rig.balances(own))
            words.append(f"retrained {'balances' if outcome.any_balances else 'falls too'}")
    if with_margins:
        ours, theirs = rig.margins(policy), rig.margins(own)
        shares = (a / b if b else math.nan for a, b in zip(ours, theirs, strict=True))
        outcome = outcome._replace(shares=tuple(shares))
        words.append(f"{in_words(ours)} against {in_words(theirs)}")
    print(f"{seed}, {rig.rig.motor.model}, {rig.rig.imu.driver}: {'; '.join(words)}", flush=True)
    return outcome


def print_summary(outcomes: list[Outcome]) -> None:
    possible = [each for each in outcomes if each.any_balances]
    count = sum(each.balances for each in possible)
    rows = [["Balanced from 10°, of those that either policy does", f"{count} of {len(possible)}"]]
    shares = 100 * np.array([each.shares for each in outcomes]).T
    for name, share in zip(("Recovery angle", "Delay margin"), shares, strict=True):
        median, least = np.nanpercentile(share, (50, 0))
        title = f"{name} against retrained: median and least of {np.isfinite(share).sum()}"
        rows.append([title, f"{median:.0f} %, {least:.0f} %"])
    times_s = [each.standing_after_s for each in possible if each.standing_after_s < math.inf]
    title = f"From set-up to a standing pole: median and slowest of the {len(times_s)} that stood"
    rows.append([title, f"{np.median(times_s):.1f} s, {max(times_s):.1f} s"])
    print_table([f"{len(outcomes)} rigs", "After set-up alone"], rows)


def main() -> None:
    use_one_thread()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rigs", type=int, default=50)
    parser.add_argument("--margins", type=int, default=25, help="measure them on the first so many")
    parser.add_argument("--first-seed", type=int, default=31000, help="tuning used lower ones")
    parser.add_argument("--policy", type=Path, default=SHIPPED_POLICY)
    parser.add_argument("--keep", type=Path, help="a folder for the retrained policies, to reuse")
    arguments = parser.parse_args()
    reference = SetUpRig.of(WorldSettings())
    margins = reference.margins(load_policy(arguments.policy, rig=reference.rig))
    print(f"The reference rig: {in_words(margins)}", flush=True)
    outcomes = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        for index in range(arguments.rigs):
            seed, with_margins = arguments.first_seed + index, index < arguments.margins
            try:
                outcomes.append(examine(seed, arguments.policy, folder, with_margins=with_margins))
            except RipError as error:
                print(f"{seed} is left out, because it was refused: {error}", flush=True)
    print_summary(outcomes)


if __name__ == "__main__":
    main()
