"""Gives rip check bare policies of shuffled layouts, and runs what it finds through the drivers."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.contract_search.distilled import distilled
from bench.tables import print_table
from rip_bringup.session import open_loop
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.signals import State
from rip_control.stepping import run_for
from rip_lab.check.policy_file import check_file
from rip_lab.margins import BALANCE_TEST
from rip_lab.trial import Trials
from rip_policy.contract import Contract
from rip_policy.metadata import as_overrides
from rip_policy.model import load_policy
from rip_policy.policy import Policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import World, WorldSettings

_FIRST_SEED = 100  # the search was tuned on lower ones
_LIMIT_S = 20.0  # of CPU
_HOLD_S, _TAP_RAD_S = 5.0, 0.3


def stays_up(policy: Policy, seed: int) -> bool:
    """Through the real drivers: lifted by hand, let go, and tapped."""
    world = World(WorldSettings(seed=seed))
    rig = on_lockstep_ports(Rig())
    with open_loop(LockstepHost(world), rig, policy, policy.contract) as loop:
        controller = loop.controller
        run_for(loop, 0.05)
        world.lift()
        run_for(loop, 3, lambda: controller.state is State.BALANCING)
        run_for(loop, _HOLD_S)
        world.push(_TAP_RAD_S)
        run_for(loop, _HOLD_S)
        return controller.state is State.BALANCING and not controller.falls


def _cases(options: argparse.Namespace, folder: Path) -> Iterator[tuple[Path, Contract]]:
    for path in sorted(options.trained.glob("*.onnx")):
        yield path, Contract(**json.loads(path.with_suffix(".json").read_text()))
    for seed in range(options.first_seed, options.first_seed + options.distilled):
        model, contract = distilled(seed)
        path = folder / f"lqr_{seed}.onnx"
        path.write_bytes(model.SerializeToString())
        yield path, contract


def _inputs(contract: Contract) -> list[str]:
    return [term.name for term in contract.terms]


def _in_brief(contract: Contract) -> str:
    return (
        f"{contract.observation} ×{len(contract.taps)}, {contract.pole_zero}, "
        f"{contract.action} {contract.action_scale:g}, {contract.rate_hz:g} Hz"
    )


def _cpu_s() -> float:
    """With that of the workers."""
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trained", type=Path, default=Path(__file__).parent / "policies")
    parser.add_argument("--distilled", type=int, default=26)
    parser.add_argument("--first-seed", type=int, default=_FIRST_SEED)
    options = parser.parse_args()
    rows = []
    names = ["policies", "balance as trained", f"found within {_LIMIT_S:g} s"]
    counts = dict.fromkeys([*names, "fall in the drivers", "true order", "true kind of action"], 0)
    with tempfile.TemporaryDirectory() as folder:
        for seed, (path, truth) in enumerate(_cases(options, Path(folder))):
            as_trained = load_policy(path, as_overrides(truth, Contract()))
            balances = Trials(as_trained, Rig()).either_way(BALANCE_TEST).balanced
            start_s = _cpu_s()
            try:
                policy = check_file(path, (), Rig()).policy
            except RipError:
                policy = None
            cpu_s = _cpu_s() - start_s
            falls = bool(policy and not stays_up(policy, seed))
            facts = [True, balances, bool(policy and cpu_s <= _LIMIT_S), falls]
            facts.append(bool(policy and _inputs(policy.contract) == _inputs(truth)))
            facts.append(bool(policy and policy.contract.action == truth.action))
            for name, fact in zip(counts, facts, strict=True):
                counts[name] += fact
            trained = _in_brief(truth) + " (falls)" * (not balances)
            found = _in_brief(policy.contract) + " (falls)" * falls if policy else "none"
            rows.append([path.stem, trained, found, f"{cpu_s:.1f}"])
            print(*rows[-1], sep="; ", file=sys.stderr)
    print_table(["Policy", "Trained with", "Found", "CPU, s"], rows)
    print_table(list(counts), [[str(each) for each in counts.values()]])


if __name__ == "__main__":
    main()
