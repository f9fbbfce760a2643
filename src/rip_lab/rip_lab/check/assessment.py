"""Runs a policy in simulation just as `rip run` would run it on the rig."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.urdf import read_urdf
from rip_lab.check.mismatches import OTHER_HANDEDNESS, Mismatch, usual_mismatches
from rip_lab.check.search.finder import Found
from rip_lab.check.servo_reach import ServoReach
from rip_lab.margins import BALANCE_TEST, Margins
from rip_lab.trial import Conditions, TrialResult, Trials
from rip_lab.workers import cpu_time_s, side_by_side
from rip_policy.contract import Contract
from rip_policy.handedness import contract_with_handedness
from rip_policy.model import OnnxPolicy, is_trained_by_rip, sample_observations
from rip_policy.policy import Policy

TIME_LIMIT_S = 9.0  # of CPU

_SHORTEST_TEST_S = 2  # only where time is short
_PLANT_LOAD = 0.015  # seconds of CPU per simulated second
_SIMULATED_S_PER_FIGURE = 50
_TIMED_CALLS = 100


@dataclass(frozen=True)
class Fix:
    """A change of contract that makes a falling policy balance."""

    mismatch: Mismatch
    contract: Contract  # under which the policy balances this rig
    alternatives: tuple[Mismatch, ...]  # as likely, and balancing too, but less steadily


@dataclass(frozen=True)
class Assessment:
    """All that `rip check` found out about one policy on one rig."""

    policy: Policy
    rig: Rig
    mechanics: Mechanics  # as simulated
    description: str  # of what was simulated
    contract: Contract  # the policy's, with its handedness
    inference_s: float  # median
    reach: ServoReach
    mirrored: bool = False
    outcome: TrialResult | None = None  # None: too slow to be worth simulating
    from_hanging: TrialResult | None = None  # only for a policy that says that it swings up
    fix: Fix | None = None
    found: Found | None = None  # the policy's contract is a search's, and not the user's
    out_of_time: bool = False  # before every mismatch was tried
    margins: Margins | None = None  # with the fix, if there is one

    @property
    def balances(self) -> bool:
        return bool(self.outcome and self.outcome.balanced)

    @property
    def passes(self) -> bool:
        """As it was given, it does all that its contract says."""
        gets_up = self.from_hanging is None or self.from_hanging.balanced
        return self.balances and gets_up and not self.found

    @property
    def contract_to_store(self) -> Contract:
        """With the fix, and with a handedness only if it was stated or has been seen to balance."""
        if self.fix:
            return self.fix.contract
        if not self.balances:
            return self.policy.contract
        hand = "mirrored" if self.mirrored else self.mechanics.handedness
        return self.contract.model_copy(update={"hand": hand})


class _Budget:
    """Keeps a very large network from making the check take minutes."""

    def __init__(self, limit_s: float, inference_load: float) -> None:
        self._deadline_s = cpu_time_s() + limit_s
        self._cost = inference_load + _PLANT_LOAD

    @property
    def simulated_s_left(self) -> float:
        return (self._deadline_s - cpu_time_s()) / self._cost

    def margin_jobs(self, trials: Trials) -> list[Callable[[], Any]]:
        """Each gives None if there is no time left for its figure."""

        def in_time(job: Callable[[], Any]) -> Any:
            return job() if self.simulated_s_left > _SIMULATED_S_PER_FIGURE else None

        return [partial(in_time, job) for job in Margins.jobs(trials)]


def assess(
    policy: Policy, rig: Rig, urdf: Path | None = None, time_limit_s: float = TIME_LIMIT_S
) -> Assessment:
    mechanics, description = simulated_mechanics(rig, urdf)
    contract = contract_with_handedness(policy)
    inference_s, reach = inference_time_s(policy), ServoReach.measure(rig, mechanics)
    result = Assessment(policy, rig, mechanics, description, contract, inference_s, reach)
    if result.inference_s > contract.period_s:
        return result

    def trials(contract: Contract) -> Trials:
        return Trials(policy, rig, contract, mechanics)

    budget = _Budget(time_limit_s, result.inference_s * contract.rate_hz)
    affordable_s = max(budget.simulated_s_left // 6, _SHORTEST_TEST_S)
    test = replace(BALANCE_TEST, duration_s=min(affordable_s, BALANCE_TEST.duration_s))
    mirrored = rig.calibrated and contract.hand == "mirrored"
    as_run = trials(contract.mirrored() if mirrored else contract)
    balance_test: Callable[[], Any] = partial(as_run.either_way, test)
    with _results(policy, [balance_test, *budget.margin_jobs(as_run)]) as figures:
        result = replace(result, mirrored=mirrored, outcome=next(figures))
        if result.balances:
            from_hanging = as_run.from_hanging() if contract.swings_up else None
            return replace(result, from_hanging=from_hanging, margins=Margins.of(as_run, figures))
    if reach.is_hopeless or (result.outcome and result.outcome.problem):
        return result
    mismatches = usual_mismatches(contract)
    if is_trained_by_rip(policy) and not policy.overrides:  # how to feed it is not in doubt
        mismatches = [each for each in mismatches if each.names in ((), (OTHER_HANDEDNESS,))]
    contract = contract.model_copy(update={"hand": mechanics.handedness})

    def with_mismatch(mismatch: Mismatch) -> TrialResult:
        return trials(contract.model_copy(update=mismatch.changes)).either_way(test)

    with _results(policy, [partial(with_mismatch, each) for each in mismatches]) as outcomes:
        fix = _find_fix(contract, mismatches, outcomes, test, budget)
    if fix is None:
        return replace(result, out_of_time=budget.simulated_s_left <= test.duration_s)
    fixed = trials(fix.contract)
    with _results(policy, budget.margin_jobs(fixed)) as figures:
        return replace(result, fix=fix, margins=Margins.of(fixed, figures))


def drawn_rig(rig: Rig, urdf: Path) -> Rig:
    """The same devices on another pendulum, of which nothing was measured."""
    unmeasured = dict.fromkeys(("measured", "identified", "adapted"))
    return rig.model_copy(update={"name": str(urdf), "urdf": urdf, **unmeasured})


def simulated_mechanics(rig: Rig, urdf: Path | None) -> tuple[Mechanics, str]:
    """With words for them. `urdf` replaces the rig's, measured or not."""
    if urdf:
        mechanics, description = read_urdf(urdf), drawn_rig(rig, urdf).description
    else:
        mechanics, description = rig.mechanics(), rig.description
    if rig.calibrated:  # set-up gave it the reference handedness, however it is drawn
        mechanics = replace(mechanics, handedness="reference")
    return mechanics, description


def inference_time_s(policy: Policy) -> float:
    policy.observation[:] = sample_observations(policy.contract)[-1]
    times_s = []
    for _ in range(_TIMED_CALLS):
        start_s = time.perf_counter()
        policy.infer()
        times_s.append(time.perf_counter() - start_s)
        if policy.problem:
            break
    policy.reset()
    return statistics.median(times_s)


def _results(
    policy: Policy, jobs: list[Callable[[], Any]]
) -> AbstractContextManager[Iterator[Any]]:
    """A controller in Python stays in this process: its state or its threads may need that."""
    return side_by_side(jobs, len(jobs) if isinstance(policy, OnnxPolicy) else 1)


def _find_fix(
    contract: Contract,
    mismatches: list[Mismatch],
    outcomes: Iterator[TrialResult],
    test: Conditions,
    budget: _Budget,
) -> Fix | None:
    """Of the mismatches that take the fewest mistakes, the one that balances most steadily."""
    for _, group in itertools.groupby(mismatches, lambda each: each.mistakes):
        found = []
        for mismatch in group:
            if budget.simulated_s_left <= test.duration_s:
                break
            if (outcome := next(outcomes)).balanced:
                found.append((outcome.tilt_rms_rad, mismatch))
        if found:
            best, *others = (mismatch for _, mismatch in sorted(found, key=lambda each: each[0]))
            return Fix(best, contract.model_copy(update=best.changes), tuple(others))
    return None
