"""Runs every scenario for every policy on the MuJoCo plant, on all cores."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_lab.evaluation.labels import label_of
from rip_lab.evaluation.scenarios import DURATION_S, Factor, ScenarioSampler, TrialScenario, varied
from rip_lab.evaluation.statistics import Difference, Differences, Success, SwingUps
from rip_lab.trial import Conditions, TrialResult, Trials
from rip_lab.workers import worker_pool
from rip_policy.contract import Contract
from rip_policy.handedness import contract_for_rig
from rip_policy.model import assumed_contract, is_trained_by_rip, load_policy
from rip_policy.policy import Policy

log = logging.getLogger(__name__)

_HANGING, _GRID = "hanging", "grid"
_loaded: dict["PolicyUnderTest", Policy] = {}  # in a worker


@dataclass(frozen=True)
class PolicyUnderTest:
    """A policy file, and the `--contract` flags that it runs with."""

    path: Path
    overrides: tuple[str, ...] = ()

    def __str__(self) -> str:
        flags = f" with {', '.join(self.overrides)}" if self.overrides else ""
        return f"{self.path}{flags}"


@dataclass(frozen=True)
class Score:
    """One policy's success rates."""

    label: str  # A, B and so on
    name: str  # the path and the flags
    path: str
    is_rips_own: bool  # rip trained it, and no flag changes how it is fed
    contract: dict[str, Any]  # as loaded, with the flags
    mixes: dict[str, Success]
    sweeps: dict[str, list[Success] | None]  # by factor, then level; None where it plays no part
    grid: list[list[Success]]  # by delay, then start angle
    from_hanging: SwingUps | None  # None unless the policy swings up


@dataclass(frozen=True)
class Evaluation:
    """The policies' scores, and how each two differ."""

    rig: Rig
    sampler: ScenarioSampler
    scores: list[Score]
    differences: Differences  # over both mixes together
    swing_up_differences: Differences  # of those that swing up


class _Ladder(NamedTuple):
    """One randomised rig at rising levels of a factor, or a lone episode.

    A policy is taken to succeed between any two levels at which it does, so those are not run.
    """

    scenarios: list[TrialScenario]
    may_fail_low: bool = False  # otherwise it succeeds below a level at which it does


class _Group(NamedTuple):
    """The ladders behind one figure, or one curve."""

    size: int
    draw: Callable[[], _Ladder]
    is_run: bool = True


_Results = dict[object, list[list[TrialResult]]]  # by the keys of `_groups`, ladder and level


def evaluate(policies: Sequence[PolicyUnderTest], rig: Rig, episodes: int, seed: int) -> Evaluation:
    sampler = ScenarioSampler(rig, seed)
    results: list[_Results] = []
    with worker_pool(forks=True) as pool:  # before a user's controller can start a thread
        loaded = [load_policy(each.path, each.overrides, rig) for each in policies]
        # A varied rig has the reference handedness, as every rig has after rip setup.
        contracts = [contract_for_rig(each, "reference") for each in loaded]
        for assumption in filter(None, map(assumed_contract, loaded)):
            log.info(assumption)
        for tested, contract in zip(policies, contracts, strict=True):
            # Drawn as they are needed, and again from the same seed for each policy.
            groups = _groups(ScenarioSampler(rig, seed), episodes, contract)
            counts = {key: group.size for key, group in groups.items() if group.is_run}
            total = sum(counts.values())
            log.info(f"Simulating {tested} on {total:,} randomised rigs...")
            running = pool.imap(partial(_climb, tested, rig, contract), _draw(groups), chunksize=4)
            done = iter(list(tqdm(running, total=total, leave=False, disable=None)))
            results.append({key: list(islice(done, count)) for key, count in counts.items()})

    labelled = {label_of(place): each for place, each in enumerate(results)}
    scores = [
        _score(sampler, *each) for each in zip(labelled, policies, loaded, results, strict=True)
    ]
    kept_up = {
        label: [_kept_up(one) for mix in sampler.mixes for (one,) in each[mix]]
        for label, each in labelled.items()
    }
    got_up = {
        label: [_got_up_s(one) is not None for (one,) in each[_HANGING]]
        for label, each in labelled.items()
        if _HANGING in each
    }
    return Evaluation(rig, sampler, scores, *map(Difference.of_all_pairs, (kept_up, got_up)))


def _groups(sampler: ScenarioSampler, episodes: int, contract: Contract) -> dict[object, _Group]:
    """`episodes` is for each mix.

    Starts from hanging are a quarter as many, a point of a sweep an eighth, and a cell a thirtieth.
    """

    def lone(draw: Callable[..., TrialScenario], *mix: str) -> Callable[[], _Ladder]:
        return lambda: _Ladder([draw(*mix)])

    def swept(factor: Factor, **fixed: float) -> Callable[[], _Ladder]:
        return lambda: _Ladder(sampler.ladder(factor, **fixed), factor.of_velocity_loop)

    groups: dict[object, _Group] = {
        mix: _Group(episodes, lone(sampler.from_mix, mix)) for mix in sampler.mixes
    }
    for factor in sampler.factors:
        groups[factor.key] = _Group(episodes // 8 or 1, swept(factor), factor.applies_to(contract))
    tilt, delay = sampler.factors[:2]
    for delay_s in delay.levels:
        groups[_GRID, delay_s] = _Group(episodes // 30 or 1, swept(tilt, delay_s=delay_s))
    groups[_HANGING] = _Group(episodes // 4 or 1, lone(sampler.from_hanging), contract.swings_up)
    return groups


def _draw(groups: dict[object, _Group]) -> Iterator[_Ladder]:
    """Those that are not run are drawn too, so that the rest are the same for every policy."""
    for group in groups.values():
        for _ in range(group.size):
            ladder = group.draw()
            if group.is_run:
                yield ladder


def _score(
    sampler: ScenarioSampler, label: str, tested: PolicyUnderTest, policy: Policy, results: _Results
) -> Score:
    def by_level(key: object) -> list[Success]:
        return [Success.of([*map(_kept_up, level)]) for level in zip(*results[key], strict=True)]

    hanging = results.get(_HANGING)
    return Score(
        label=label,
        name=str(tested),
        path=str(tested.path),
        is_rips_own=is_trained_by_rip(policy) and not tested.overrides,
        contract=policy.contract.model_dump(mode="json"),
        mixes={mix: by_level(mix)[0] for mix in sampler.mixes},
        sweeps={
            factor.key: by_level(factor.key) if factor.applies_to(policy.contract) else None
            for factor in sampler.factors
        },
        grid=[by_level((_GRID, delay_s)) for delay_s in sampler.factors[1].levels],
        from_hanging=SwingUps.of([_got_up_s(each) for (each,) in hanging]) if hanging else None,
    )


def _kept_up(result: TrialResult) -> bool:
    """A pole that was dropped and swung up again was not kept up."""
    return result.balanced and not result.fell


def _got_up_s(result: TrialResult) -> float | None:
    """A pole that was caught only just before the end has not shown that it stays up."""
    got_up_s = result.got_up_s
    return got_up_s if got_up_s is not None and result.up_s - got_up_s >= DURATION_S else None


def _climb(
    tested: PolicyUnderTest, rig: Rig, contract: Contract, ladder: _Ladder
) -> list[TrialResult]:
    """From the ends inward, since a fall is soon over. A success stands for those not run."""
    if tested not in _loaded:
        _loaded[tested] = load_policy(tested.path, tested.overrides, rig)
    policy, left = _loaded[tested], deque(ladder.scenarios)

    def trials_of(scenario: TrialScenario) -> Trials:
        """The policy knows `rig`, and not how the scenario's differs from it."""
        return Trials(policy, varied(rig, **scenario.changes), contract, believed_rig=rig)

    # A plant takes as long to build as to run for 0.2 s, and most ladders need only one.
    shared = trials_of(left[0]) if left[0].changes == left[-1].changes else None

    def until_success(take: Callable[[], TrialScenario]) -> list[TrialResult]:
        results: list[TrialResult] = []
        while left and not (results and _kept_up(results[-1])):
            scenario = take()
            policy.start_afresh()
            results.append(_run(shared or trials_of(scenario), scenario.conditions))
        return results

    high = until_success(left.pop)
    low = until_success(left.popleft) if ladder.may_fail_low else []
    return [*low, *high[-1:] * len(left), *reversed(high)]


def _run(trials: Trials, conditions: Conditions) -> TrialResult:
    result = trials.run(conditions)
    if result.problem:
        start_deg = math.degrees(conditions.tilt_rad)
        raise RipError(
            f"{result.problem} That was {result.up_s:.2f} s after a start from {start_deg:.0f}°. "
            "Correct it."
        )
    return result
