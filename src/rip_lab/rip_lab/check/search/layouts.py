"""The ways in which people lay out a pendulum's observation, and how surprising each is.

A penalty is roughly minus the logarithm of how often a choice is made. They add up.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rip_policy.terms import Term, parse_terms

# A cart's position stands for the arm's angle.
_PUBLISHED = {
    "pole,pole_rate,arm,arm_rate",  # Isaac Lab's direct cartpole
    "arm,pole,arm_rate,pole_rate",  # its manager-based one, Gymnasium's InvertedPendulum, the Qube
    "arm,arm_rate,pole,pole_rate",  # Gymnasium's CartPole
    "arm,cos_pole,sin_pole,arm_rate,pole_rate",  # dm_control's and mjlab's cartpole
    "sin_arm,cos_arm,sin_pole,cos_pole,arm_rate,pole_rate",  # SimuRLacra's Qube
    "cos_arm,sin_arm,cos_pole,sin_pole,arm_rate,pole_rate",  # Armandpl/furuta
    "sin_pole,cos_pole,pole_rate,sin_arm,cos_arm,arm_rate",  # one step of KANG's recipe
}
# One choice from each makes a step. The numbers are penalties.
_CHOICES: tuple[dict[tuple[str, ...], float], ...] = (
    {("pole",): 0, ("sin_pole", "cos_pole"): 0},
    {("arm",): 0, ("sin_arm", "cos_arm"): 0, (): 1.5},
    {("pole_rate",): 0},
    {("arm_rate",): 0, (): 2.5},
    {(): 0, ("action",): 0.5},
)
_MAX_HISTORY = 10
_RECIPE_SPACING = 10


class InputLayout(NamedTuple):
    """What each input is, short of its sign and its scale."""

    terms: tuple[Term, ...]
    taps: tuple[int, ...]
    action_taps: tuple[int, ...]
    layout: str
    pole_zero: str
    penalty: float


def layouts(width: int, known: Mapping[str, Any]) -> list[InputLayout]:
    """All that give `width` inputs and agree with the contract's `known` values."""
    found = []
    for terms, history, penalty in _steps(width, known):
        has_cosine = Term("cos_pole") in terms
        zeros = {"upright": 0.0, "hanging": 0.0 if has_cosine else 1.5}
        for zero in [known["pole_zero"]] if "pole_zero" in known else zeros:
            found.append(InputLayout(terms, *history, zero, penalty + zeros[zero]))
    return found


_History = tuple[tuple[int, ...], tuple[int, ...], str]


def _steps(
    width: int, known: Mapping[str, Any]
) -> Iterator[tuple[tuple[Term, ...], _History, float]]:
    if known.get("observation"):
        terms = parse_terms(known["observation"])
        yield from ((terms, *each) for each in _histories(len(terms), width, known))
        return
    for choice in itertools.product(*(each.items() for each in _CHOICES)):
        groups = [group for group, _ in choice if group]
        set_penalty = sum(penalty for _, penalty in choice)
        for history, penalty in _histories(sum(map(len, groups)), width, known):
            for names, order_penalty in _orders(groups, has_history=len(history[0]) > 1).items():
                yield tuple(map(Term, names)), history, set_penalty + penalty + order_penalty


def _orders(groups: list[tuple[str, ...]], *, has_history: bool) -> dict[tuple[str, ...], float]:
    """Under a history, only those that keep each sine beside its cosine."""
    names = [name for group in groups for name in group]
    orders = {} if has_history else dict.fromkeys(itertools.permutations(names), 1.5)
    for order in itertools.permutations(groups):
        for direction in (1, -1):
            flat = tuple(name for group in order for name in group[::direction])
            orders[flat] = 0.0 if ",".join(flat).removesuffix(",action") in _PUBLISHED else 0.7
    return orders


def _histories(
    step_width: int, width: int, known: Mapping[str, Any]
) -> Iterator[tuple[_History, float]]:
    options: dict[_History, float] = {}
    if "taps" in known:
        for layout in ("term_major", "time_major")[len(known["taps"]) == 1 :]:
            options[known["taps"], known.get("action_taps", ()), layout] = 0.0
    elif width == step_width:
        options[(0,), (), "time_major"] = 0.0
    elif width % step_width == 0 and width // step_width <= _MAX_HISTORY:
        newest_first = tuple(range(width // step_width))
        options = {
            (newest_first[::-1], (), "time_major"): 0.0,  # Stable-Baselines3's VecFrameStack
            (newest_first[::-1], (), "term_major"): 0.0,  # Isaac Lab's and mjlab's managers
            (newest_first, (), "time_major"): 0.3,
            (newest_first, (), "term_major"): 1.0,
        }
    for history, penalty in options.items():
        taps, action_taps, layout = history
        agrees = known.get("action_taps", action_taps) == action_taps
        agrees &= len(taps) == 1 or known.get("layout", layout) == layout
        if agrees and step_width * len(taps) + len(action_taps) == width:
            yield history, penalty


def recipe_variants(width: int) -> Iterator[dict[str, Any]]:
    """The published recipe with a history of another length, as changes to its contract."""
    for per_tap in (7, 6):
        count, rest = divmod(width, per_tap)
        if not rest and 1 < count <= _MAX_HISTORY:
            taps = tuple(range(0, _RECIPE_SPACING * count, _RECIPE_SPACING))
            for sign in (1, -1):
                signs = {"pole_sign": sign, "pole_rate_sign": sign}
                yield {"taps": taps, "action_taps": taps if per_tap == 7 else (), **signs}
