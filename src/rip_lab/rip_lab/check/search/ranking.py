"""Ranks contracts without simulating: the network's Jacobian, closed round the linearised rig."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_lab.check.search.layouts import InputLayout
from rip_lab.check.search.linear_loop import SIGNALS, LinearLoop
from rip_policy.contract import SCALE_KEYS, Contract
from rip_policy.model import OnnxPolicy
from rip_policy.observation import input_cells
from rip_policy.terms import ACTION, Term

# Choices, with their penalties. Divisors are of the angles, the pole's rate and the arm's rate.
Divisors = Mapping[tuple[float, float, float], float]
PLAIN: Divisors = {(1, 1, 1): 0.0}
USUAL_DIVISORS: Divisors = {**PLAIN, **{(1, each, each): 0.6 for each in (5, 10, 20)}}
RARE_DIVISORS: Divisors = {
    each: 1.0
    for each in itertools.product((1, 3.1416), (1, 4, 10, 30), (1, 4, 10, 30))
    if each not in USUAL_DIVISORS
}
_SIZES: dict[str, Mapping[Any, float]] = {
    "velocity": dict.fromkeys((2, 3, 4, 5, 6, 7.75), 0.0) | {10: 0.3, 15: 0.8, 20: 1.2},
    "acceleration": dict.fromkeys((10, 20, 30, 40, 60, 100, 150, 250), 0.3),
    "torque": dict.fromkeys((0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 2), 0.5),
}
# The rate, and the filter on the arm's rate. Many simulators give that with no lag at all.
_TIMINGS = {(25, None): 0.8, (50, None): 0.0, (100, None): 0.2, (200, None): 0.5, (500, None): 0.6}
_TIMINGS_WITHOUT_MEMORY = {(500, None): 0.0, (100, None): 0.5}
_UNFILTERED = {(100, 1.0): 1.0}
# Flipping the arm too gives the same rig in a mirror, so its sign stays.
_SIGN_KEYS = ("pole_sign", "pole_rate_sign", "action_sign")

_PERTURBATION = 0.02
_PROBING_LIMIT_S = 3.0  # of CPU; a large network is probed for the likeliest layouts only
_SETTLING_STEPS = 10  # of a recurrent network
_USUAL_OFFSET = 0.02  # of a trained policy's output, with the pole upright and still
_MARGIN_PENALTY = 1.5  # for each factor of e
_LEAST_MARGIN, _AMPLE_MARGIN = 0.05, 0.6
_MAX_GAINS = 1_500_000
_KEPT_PER_DRIVE = 40


class Candidate(NamedTuple):
    """Values for a contract. The less its penalty, the likelier it is, and the more robust."""

    penalty: float
    values: dict[str, Any]


def rank(
    policy: OnnxPolicy,
    rig: Rig,
    mechanics: Mechanics,
    layouts: Sequence[InputLayout],
    divisors: Divisors,
    known: Mapping[str, Any],
    max_rate_hz: float,
) -> list[Candidate]:
    """Those that are stable near upright, best first."""
    signs = [
        each
        for each in itertools.product((1, -1), repeat=3)
        if all(known.get(key, sign) == sign for key, sign in zip(_SIGN_KEYS, each, strict=True))
    ]
    variants = list(itertools.product(signs, divisors))
    ages = range(max(max(each.taps + each.action_taps) for each in layouts) + 1)
    gains, offsets = _gains(policy, layouts, len(ages))
    penalties = np.log1p((offsets / _USUAL_OFFSET) ** 2) + [each.penalty for each in layouts]
    penalties += np.abs(gains[:, :, ACTION].sum(axis=1))  # few lean hard on their last action
    kept = np.argsort(penalties, kind="stable")[: _MAX_GAINS // (len(variants) * gains[0].size) + 1]
    factors = np.array([_factors(*each, known.get("arm_sign", 1)) for each in variants], np.float32)
    laws = (gains[kept, None] * factors[:, None]).reshape(-1, len(ages) * SIGNALS)
    variant_penalties = [_sign_penalty(*each) + divisors[scales] for each, scales in variants]
    law_penalties = np.add.outer(penalties[kept], variant_penalties).ravel()
    has_memory = laws[:, ACTION:].any(axis=1) | bool(policy.signature.states)

    kinds = [each for each in _SIZES if each != "torque" or rig.servo_model.spec.takes_torque]
    candidates = []
    for memory in (False, True):
        (rows,) = np.nonzero(has_memory == memory)
        chosen = laws[rows]
        if not len(rows):
            continue
        for drive, penalty in _drives(kinds, known, max_rate_hz, has_memory=memory):
            contract = Contract(**drive)
            margins = LinearLoop(rig, mechanics, contract, ages).margins(
                chosen, contract.action_scale
            )
            (stable,) = np.nonzero(margins > _LEAST_MARGIN)
            fragility = -np.log(np.minimum(margins[stable], _AMPLE_MARGIN))
            totals = law_penalties[rows[stable]] + _MARGIN_PENALTY * fragility
            for best in np.argsort(totals, kind="stable")[:_KEPT_PER_DRIVE]:
                layout, variant = divmod(rows[stable[best]], len(variants))
                values = _values(layouts[kept[layout]], *variants[variant]) | drive
                candidates.append(Candidate(penalty + float(totals[best]), values))
    return sorted(candidates, key=lambda each: each.penalty)


def _gains(
    policy: OnnxPolicy, layouts: Sequence[InputLayout], depth: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each layout, the output's slope in each signal at each age, and its value, upright."""
    repeats = _SETTLING_STEPS if policy.signature.states else 1

    @cache
    def linearised(point: tuple[float, ...]) -> tuple[list[float], float]:
        def output(change: Any) -> float:
            return policy.answers([np.add(point, change)] * repeats)[-1]

        steps = _PERTURBATION * np.eye(len(point))
        return [(output(each) - output(-each)) / (2 * _PERTURBATION) for each in steps], output(0)

    @cache
    def cells(count: int, *history: Any) -> list[tuple[int, int]]:
        values = dict(zip(("taps", "action_taps", "layout"), history, strict=True))
        return input_cells(Contract(observation=",".join(["pole"] * count), **values))

    gains = np.zeros((len(layouts), depth, SIGNALS), np.float32)
    offsets = np.full(len(layouts), np.inf, np.float32)
    deadline_s = time.thread_time() + _PROBING_LIMIT_S
    for index, layout in sorted(enumerate(layouts), key=lambda each: each[1].penalty):
        if time.thread_time() > deadline_s:
            break
        terms = (*layout.terms, Term("action"))
        at_upright = [_at_upright(term, layout.pole_zero) for term in terms]
        inputs = cells(len(layout.terms), layout.taps, layout.action_taps, layout.layout)
        slopes, offsets[index] = linearised(tuple(at_upright[column][0] for _, column in inputs))
        for slope, (age, column) in zip(slopes, inputs, strict=True):
            gains[index, age, terms[column].signal] += slope * at_upright[column][1]
    return np.nan_to_num(gains).clip(-1e4, 1e4), np.nan_to_num(offsets, nan=1).clip(-1e4, 1e4)


@cache
def _at_upright(term: Term, pole_zero: str) -> tuple[float, float]:
    """The term's value, and its slope in its signal."""
    is_half_a_turn = pole_zero == "hanging" and term.name.endswith("pole")
    if term.name.startswith("cos"):
        value, slope = -1.0 if is_half_a_turn else 1.0, 0.0
    elif term.name.startswith("sin"):
        value, slope = 0.0, -1.0 if is_half_a_turn else 1.0
    else:  # such an angle wraps at upright, so the slope is taken on one side
        value, slope = (math.pi - _PERTURBATION) * is_half_a_turn, 1.0
    return value / term.divisor, slope / term.divisor


def _by_signal(divisors: tuple[float, ...]) -> tuple[float, ...]:
    angle, pole_rate, arm_rate = divisors
    return angle, pole_rate, angle, arm_rate, 1


def _factors(signs: tuple[int, ...], divisors: tuple[float, ...], arm: int) -> Any:
    pole, pole_rate, action = signs
    return np.divide(action * np.array([pole, pole_rate, arm, arm, action]), _by_signal(divisors))


def _sign_penalty(pole: int, pole_rate: int, action: int) -> float:
    return 0.1 * (pole < 0) + 2.0 * (pole != pole_rate) + 1.0 * (action < 0)


def _drives(
    kinds: Sequence[str], known: Mapping[str, Any], max_rate_hz: float, *, has_memory: bool
) -> Iterator[tuple[dict[str, Any], float]]:
    """Each rate, filter, and kind and size of action."""
    timings: dict[tuple[float, float | None], float] = {}
    usual = (_TIMINGS if has_memory else _TIMINGS_WITHOUT_MEMORY) | _UNFILTERED
    for (rate_hz, weight), penalty in usual.items():
        timing = known.get("rate_hz", rate_hz), known.get("arm_rate_filter", weight)
        timings[timing] = min(penalty, timings.get(timing, math.inf))
    for kind in [known["action"]] if "action" in known else kinds:
        key = SCALE_KEYS[kind]
        sizes = {known[key]: 0.0} if key in known else _SIZES[kind]
        for size, ((rate, weight), penalty) in itertools.product(sizes, timings.items()):
            if rate <= max_rate_hz:
                drive = {"rate_hz": rate, "arm_rate_filter": weight, "action": kind, key: size}
                yield drive, penalty + sizes[size]


def _values(
    layout: InputLayout, signs: tuple[int, ...], divisors: tuple[float, ...]
) -> dict[str, Any]:
    by_signal = _by_signal(divisors)
    terms = (
        term
        if term.name.startswith(("sin", "cos"))
        else Term(term.name, term.divisor * by_signal[term.signal])
        for term in layout.terms
    )
    return {
        "observation": ",".join(map(str, terms)),
        "taps": layout.taps,
        "action_taps": layout.action_taps,
        "layout": layout.layout,
        "pole_zero": layout.pole_zero,
        **dict(zip(_SIGN_KEYS, signs, strict=True)),
    }
