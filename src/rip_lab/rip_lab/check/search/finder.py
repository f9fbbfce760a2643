"""Tries the best-ranked contracts on the simulated rig, and keeps those with margin to spare."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_lab.check.search.layouts import layouts, recipe_variants
from rip_lab.check.search.ranking import PLAIN, RARE_DIVISORS, USUAL_DIVISORS, Candidate, rank
from rip_lab.margins import BALANCE_TEST
from rip_lab.trial import Biases, Conditions, Trials
from rip_lab.workers import cpu_time_s, side_by_side
from rip_policy.contract import SCALE_KEYS, Contract
from rip_policy.metadata import as_overrides, override_keys
from rip_policy.model import OnnxPolicy

TIME_LIMIT_S = 11.0  # of CPU

# Later and more biased readings than the real drivers give, so that a narrow pass does not count.
_STRESS = Conditions(sensor_delay_s=0.008, biases=Biases(pole_rad=0.004, pole_rate_rad_s=0.02))
_SHORT_S, _LONG_S = 2.5, 20.0
_WIDE_TILTS_RAD = (math.radians(11), math.radians(-17))
_ENOUGH, _MAX_TRIED = 20, 250
_TRIES_PER_ORDER = 4  # of each kind of action
_MAX_ALTERNATIVES = 3
_AS_LIKELY = 2.5  # in penalty


@dataclass(frozen=True)
class Found:
    """A contract under which a network balances, which does not prove that it is the true one."""

    contract: Contract
    alternatives: tuple[Contract, ...]  # other inputs or kinds of action that balance too


def find_contract(
    policy: OnnxPolicy,
    rig: Rig,
    mechanics: Mechanics,
    known: Mapping[str, Any],
    max_rate_hz: float = math.inf,
) -> Found | None:
    """Only the policy's network is used. `known` holds the values that are not in doubt."""
    width, deadline_s = policy.contract.width, cpu_time_s() + TIME_LIMIT_S
    plausible = layouts(width, known)

    def rounds() -> Iterator[list[Candidate]]:
        is_stated = bool(known.get("observation"))
        if not is_stated and not known.keys() & {"taps", "action_taps"}:
            yield [Candidate(0.0, each) for each in recipe_variants(width)]
        for divisors in [PLAIN] if is_stated else [USUAL_DIVISORS, RARE_DIVISORS]:
            if plausible and cpu_time_s() < deadline_s - TIME_LIMIT_S / 2:
                yield rank(policy, rig, mechanics, plausible, divisors, known, max_rate_hz)

    def trials(candidate: Candidate) -> Trials:
        contract = Contract(**{**candidate.values, **known, "hand": mechanics.handedness})
        return Trials(policy, rig, contract, mechanics)

    for candidates in rounds():
        tried = _varied(candidates)[:_MAX_TRIED]
        promising: list[tuple[float, Trials]] = []
        with side_by_side([partial(_trial_penalty, trials, each) for each in tried]) as penalties:
            for candidate in tried:
                if len(promising) == _ENOUGH or cpu_time_s() > deadline_s - TIME_LIMIT_S / 5:
                    break
                if (penalty := next(penalties)) is not None:
                    promising.append((candidate.penalty + penalty, trials(candidate)))
        promising.sort(key=lambda each: each[0])
        if found := _confirmed(promising, deadline_s):
            return found
    return None


def found_overrides(contract: Contract, policy: OnnxPolicy) -> list[str]:
    """All that the file needs. The rate and the action are spelt out, even if they are defaults."""
    flags = as_overrides(contract, policy.statement.contract)
    spelt_out = {
        "rate_hz": f"{contract.rate_hz:g}",
        "action": contract.action,
        SCALE_KEYS[contract.action]: f"{contract.action_scale:g}",
    }
    given = override_keys(flags) | policy.statement.keys
    return flags + [f"{key}={value}" for key, value in spelt_out.items() if key not in given]


def _meaning(contract: Contract) -> tuple[Any, ...]:
    """What it says that the inputs and the output are, whatever their sizes."""
    names = tuple(term.name for term in contract.terms)
    return names, contract.taps, contract.layout, contract.pole_zero, contract.action


def _varied(candidates: Iterable[Candidate]) -> list[Candidate]:
    """So that the sizes of one wrong order do not crowd the others out."""
    counts: Counter[tuple[Any, ...]] = Counter()
    varied = []
    for candidate in candidates:
        counts[meaning := _meaning(Contract(**candidate.values))] += 1
        if counts[meaning] <= _TRIES_PER_ORDER:
            varied.append(candidate)
    return varied


def _trial_penalty(trials_of: Callable[[Candidate], Trials], candidate: Candidate) -> float | None:
    """From short trials. None if the pole falls."""
    trials = trials_of(candidate)
    result = trials.run(replace(_STRESS, duration_s=_SHORT_S))
    if not result.balanced:
        return None
    falls = sum(not trials.run(Conditions(tilt, 1.5)).balanced for tilt in _WIDE_TILTS_RAD)
    unrest = math.log1p(result.tilt_rms_rad / 0.02) + math.log1p(abs(result.drift_rad_s))
    return falls + unrest


def _balances(trials: Trials, *tests: Conditions) -> bool:
    """In each of the tests, either way."""
    starts = [start for each in tests for start in (each, each.other_way())]
    with side_by_side([partial(trials.run, each) for each in starts]) as results:
        return all(each.balanced for each in results)


def _confirmed(promising: list[tuple[float, Trials]], deadline_s: float) -> Found | None:
    long_stress = replace(_STRESS, duration_s=_LONG_S)
    best, best_penalty, alternatives = None, math.inf, []
    meanings: set[tuple[Any, ...]] = set()
    for penalty, trials in promising:
        is_done = len(meanings) > _MAX_ALTERNATIVES or penalty > best_penalty + _AS_LIKELY
        if is_done or cpu_time_s() > deadline_s:
            break
        meaning = _meaning(trials.contract)
        stress = long_stress if best is None else _STRESS
        if meaning not in meanings and _balances(trials, BALANCE_TEST, stress):
            meanings.add(meaning)
            if best is None:
                best, best_penalty = trials.contract, penalty
            else:
                alternatives.append(trials.contract)
    return Found(best, tuple(alternatives)) if best else None
