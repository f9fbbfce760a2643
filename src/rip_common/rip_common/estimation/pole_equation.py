"""The pole's equation of motion, and its coefficients by linear regression.

With `pole` 0 upright, a rig of the reference handedness obeys

    pole'' = stiffness sin(pole - zero) + sin(pole) cos(pole) arm'² - coupling cos(pole) arm''
             - viscous pole' - dry sign(pole')

where the stiffness is the square of the natural frequency.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rip_common.estimation.clock import Floats
from rip_common.estimation.numerics import minimize_between
from rip_common.estimation.regression import regress, smooth
from rip_common.estimation.resampling import Signals
from rip_common.timing import TICK_S

_DELAY_STEP_S, _DELAY_TOLERANCE_S = 0.008, 2e-4


class Terms(NamedTuple):
    """`acceleration` is the sum of the others, each times its coefficient."""

    acceleration: Floats  # the pole's, less what the arm's whirl adds
    coupling: Floats
    stiffness: Floats
    offset: Floats  # its coefficient is the stiffness times the zero
    viscous: Floats
    dry: Floats


@dataclass(frozen=True)
class PoleEquation:
    stiffness_per_s2: float  # negative if gravity seems to act the wrong way
    coupling: float  # negative on a rig that reads as mirrored
    zero_rad: float  # what the pole reads where gravity does not tip it
    viscous_friction_per_s: float
    dry_friction_rad_s2: float
    extra: tuple[float, ...]  # the coefficients of the caller's own terms
    delay_s: float  # how much later the pole's sensor shows a motion than the arm's
    explained: float  # share of the variance

    @property
    def natural_frequency_rad_s(self) -> float:
        return math.sqrt(max(self.stiffness_per_s2, 0.0))


def terms(
    pole_rad: Floats, pole_rate_rad_s: Floats, arm_rad: Floats, step_s: float = TICK_S
) -> Terms:
    """Unsmoothed, so noisy: pass each through the same linear filter."""
    sin, cos, arm_rate = np.sin(pole_rad), np.cos(pole_rad), np.gradient(arm_rad, step_s)
    return Terms(
        acceleration=np.gradient(pole_rate_rad_s, step_s) - sin * cos * arm_rate**2,
        coupling=-cos * np.gradient(arm_rate, step_s),
        stiffness=sin,
        offset=-cos,
        viscous=-pole_rate_rad_s,
        dry=-np.sign(pole_rate_rad_s),
    )


def fit_pole_equation(
    spells: Sequence[Signals],
    width_s: float,
    *,
    delays_s: tuple[float, float] = (0.0, 0.0),
    friction: bool = False,
    noisier: Literal["pole", "arm"] = "arm",
    extra_terms: Callable[[Signals], Sequence[Floats]] = lambda _: (),
) -> PoleEquation | None:
    """The best fit at any delay between `delays_s`, with every term smoothed over `width_s`.

    The `noisier` sensor's term is the one explained, since noise in a regressor shrinks its
    coefficient. Gaps are left out. None if there is too little to fit.
    """
    pieces = [piece for spell in spells for piece in spell.between_gaps()]
    longest_s = max(map(len, pieces), default=0) * TICK_S

    def fit(delay_s: float) -> PoleEquation | None:
        blocks = []
        for piece in pieces:
            aligned = piece.without_delay(delay_s)
            if len(aligned) * TICK_S > width_s:
                own = terms(aligned.pole_rad, aligned.pole_rate_rad_s, aligned.arm_rad)
                chosen = [*own[: 6 if friction else 4], *extra_terms(aligned)]
                blocks.append(np.array([smooth(term[1:-1], width_s) for term in chosen]))
        # A delay that leaves only a few rows would fit them well whatever the truth.
        if not blocks or abs(delay_s) > (longest_s - width_s) / 2:
            return None
        return _solve(np.hstack(blocks), delay_s, friction=friction, noisier=noisier)

    def misfit(delay_s: float) -> float:
        found = fit(delay_s)
        return 1 - found.explained if found else 2.0

    low_s, high_s = delays_s
    if low_s == high_s:
        return fit(low_s)
    near_s = min(np.linspace(low_s, high_s, int((high_s - low_s) / _DELAY_STEP_S) + 2), key=misfit)
    bounds = max(near_s - _DELAY_STEP_S, low_s), min(near_s + _DELAY_STEP_S, high_s)
    return fit(float(minimize_between(misfit, *bounds, _DELAY_TOLERANCE_S)))


def _solve(table: Floats, delay_s: float, *, friction: bool, noisier: str) -> PoleEquation | None:
    acceleration, push, *others = table
    target, partner = (push, acceleration) if noisier == "arm" else (acceleration, push)
    found = regress(target, [partner, *others])
    if not found or not found.weights[0]:
        return None
    weights = found.weights
    if noisier == "arm":
        weights = np.append(1.0, -weights[1:]) / weights[0]
    coupling, stiffness, offset, *rest = weights.tolist()
    viscous, dry, *extra = rest if friction else (0.0, 0.0, *rest)
    return PoleEquation(
        math.copysign(math.hypot(stiffness, offset), stiffness),
        coupling,
        math.atan(offset / stiffness) if stiffness else 0.0,
        viscous,
        dry,
        tuple(extra),
        delay_s,
        found.explained,
    )
