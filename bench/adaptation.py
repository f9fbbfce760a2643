"""Adapts the policy to mock rigs with a flaw that their rig file lacks, beside the plain ways.

Every policy is then scored by the trials of `rip adapt`, on another seed of the same rig.
A second `adapt` after each first has next to nothing to gain, so it should seldom keep a result.
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bench.identification_rigs import RandomRig
from bench.tables import print_table
from rip_bringup.session import open_loop
from rip_cli.trials.adapting import Adaptation, Adapter, score
from rip_cli.trials.protocol import TrialRunner
from rip_cli.trials.sitting import Sitting
from rip_common.rig import Rig
from rip_control.stepping import run_for
from rip_lab.adaptation import Scoring
from rip_lab.evaluation.scenarios import varied
from rip_lab.identification.rig_fit import fit_rig
from rip_lab.training.config import TrainingConfig
from rip_lab.training.methods import Training
from rip_lab.trial import Trials
from rip_lab.twin.threads import use_one_thread
from rip_policy.actor import PolicyActor
from rip_policy.latent import STANDARD_DELAY
from rip_policy.model import load_policy
from rip_policy.policy import Policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.plant import Unmodelled
from rip_sim.world import ServoSettings, World, WorldSettings

_SEED, _SCORED_TRIALS, _PROBE_S = 300, 6, 20  # the search was tuned on other seeds and sizes
_LEAST_GAP = 0.1  # in the loss: a share of a smaller gap is mostly noise

ResultT = TypeVar("ResultT")


class FlawedRig(NamedTuple):
    """The reference rig with one flaw, and that flaw as training is told of it, if it can be."""

    world: WorldSettings
    ranges: dict[str, Any] | None = None


class _LockstepSitting(Sitting):
    def meanwhile(self, work: Callable[[], ResultT]) -> ResultT:
        return work()


def flawed_rigs() -> dict[str, FlawedRig]:
    sound = WorldSettings(seed=_SEED)
    pole, servo = sound.mechanics, sound.servo_model
    weight_nm = pole.natural_frequency_rad_s**2 * pole.pole_inertia_kg_m2
    added_kg, tip_m = pole.pole_mass_kg / 2, pole.pole_length_m
    weighted = replace(
        pole,
        pole_mass_kg=pole.pole_mass_kg + added_kg,
        pole_com_m=(2 * pole.pole_com_m + tip_m) / 3,
        pole_inertia_kg_m2=pole.pole_inertia_kg_m2 + added_kg * tip_m**2,
    )
    sloping = replace(pole, base_tilt_rad=math.radians(3), base_tilt_azimuth_rad=2.0)
    stiff = replace(pole, pole_friction_nm=weight_nm * math.radians(1.3))
    loose = replace(servo, backlash_rad=math.radians(3.5))
    return {
        "None": FlawedRig(sound),
        "Supply of 10 V": FlawedRig(
            replace(sound, servo=ServoSettings(voltage_v=10.0)), {"supply_scale": (0.8, 0.84)}
        ),
        "Bearing that holds 1.3°": FlawedRig(replace(sound, mechanics=stiff)),
        "Cable of 0.15 N·m/rad": FlawedRig(replace(sound, unmodelled=Unmodelled(0.15))),
        "Slope of 3°": FlawedRig(replace(sound, mechanics=sloping)),
        "Play of 3.5°": FlawedRig(
            replace(sound, servo_model=loose), {"backlash_rad": loose.backlash_rad}
        ),
        "Tip weight of 30 g": FlawedRig(replace(sound, mechanics=weighted)),
    }


def loss_of(policy: Policy, world: WorldSettings) -> float:
    rig, host = on_lockstep_ports(Rig()), LockstepHost(World(replace(world, seed=world.seed - 1)))
    runner, actor = TrialRunner(rig), PolicyActor(policy, policy.contract, rig)
    with open_loop(host, rig, policy, policy.contract) as loop:
        run_for(loop, 0.02)
        trials = [
            score(runner, loop, actor, Scoring(rig), whole=True) for _ in range(_SCORED_TRIALS)
        ]
    return float(np.mean(trials))


def trained_on(rig: Rig, ranges: dict[str, Any] | None = None) -> Policy:
    """To stand as much delay as the shipped policy must, since the score asks for that."""
    delay_s = STANDARD_DELAY / Rig().mechanics().natural_frequency_rad_s
    values = {"ranges": {"max_total_delay_s": delay_s, **(ranges or {})}}
    return Training(rig, config=TrainingConfig.model_validate(values)).run()


def adapt(path: Path, rig: Rig, world: WorldSettings, seed: int) -> tuple[Adaptation, Rig]:
    """And the rig file as it is left."""
    host, ports = LockstepHost(World(replace(world, seed=seed))), on_lockstep_ports(rig)
    with _LockstepSitting(host, ports, lambda: False) as sitting:
        result = Adapter(path, ports).run(sitting)
    return result, Rig(adapted=result.adapted) if result.conclusion == "better" else rig


def in_thousandths(*losses: float) -> str:
    return ", ".join(f"{1000 * math.exp(each):.0f}" for each in losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", type=Path, metavar="POLICY")
    parser.add_argument("--runs", type=int, default=3, help="of adapt, on each rig")
    arguments = parser.parse_args()
    path, seeds = arguments.policy, range(_SEED, _SEED + arguments.runs)
    use_one_thread()
    wide, rows = Training(Rig(), "wide").run(), []
    shares, second_gains, seconds = list[float](), list[float](), list[float]()
    for name, (world, ranges) in flawed_rigs().items():
        true_rig = varied(Rig(), **RandomRig(world).truth)
        identified = fit_rig(RandomRig(world).probe(_PROBE_S), Rig()).identified
        unadapted, truth = load_policy(path), trained_on(true_rig, ranges)
        others = wide, trained_on(Rig(identified=identified)), truth
        before, *plain = (loss_of(each, world) for each in (unadapted, *others))
        afters, policies = [], []
        for seed in seeds:
            first, rig = adapt(path, Rig(), world, seed)
            seconds.append(first.seconds)
            policies.append(load_policy(path, (), rig))
            afters.append(loss_of(policies[-1], world) if rig.adapted else before)
            if rig.adapted:
                _, again = adapt(path, rig, world, seed + len(seeds))
                after = afters[-1] if again is rig else loss_of(load_policy(path, (), again), world)
                second_gains.append(afters[-1] - after)
        closed = "no gap"
        if (gap := before - plain[-1]) > _LEAST_GAP:
            percents = [100 * (before - each) / gap for each in afters]
            shares += percents * (name != "None")
            closed = ", ".join(f"{each:.0f}" for each in percents) + " %"
        margins_ms = [
            1000 * np.median([Trials(each, true_rig).delay_margin_s() for each in group])
            for group in ([unadapted], policies, [truth])
        ]
        costs = in_thousandths(before), in_thousandths(*afters), *map(in_thousandths, plain)
        rows.append([name, *costs, closed, ", ".join(f"{each:.0f}" for each in margins_ms) + " ms"])
        print(" | ".join(rows[-1]), file=sys.stderr, flush=True)
    header = ["Flaw", "Unadapted", "`adapt`", "Wide", "`identify`, `train`", "Trained on the truth"]
    print_table([*header, "Gap closed", "Delay margin: unadapted, `adapt`, truth"], rows)
    print(f"On the flawed rigs, the median share closed is {np.median(shares):.0f} %.")
    print(f"{len(second_gains)} of {len(seconds)} runs kept a result.")
    print(f"A run took {min(seconds):.0f} to {max(seconds):.0f} s.")
    kept = ", ".join(f"{100 * math.expm1(-each):+.0f} %" for each in second_gains if each)
    print(f"The second runs that kept a result changed the cost by: {kept or 'there were none'}.")


if __name__ == "__main__":
    main()
