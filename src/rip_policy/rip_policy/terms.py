"""The terms that an observation can be made of, for the robot, the twin and the checks alike."""

import difflib
import math
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

from rip_common.velocity_pi import clip_float

MAX_TERMS = 64
# What a term is made from, in the order in which `observation.py` supplies them.
POLE, POLE_RATE, ARM, ARM_RATE, ACTION = range(5)

# Each is a signal, and a function of it by its name in NumPy.
TERMS = {
    "pole": (POLE, "positive"),
    "sin_pole": (POLE, "sin"),
    "cos_pole": (POLE, "cos"),
    "pole_rate": (POLE_RATE, "positive"),
    "arm": (ARM, "positive"),
    "sin_arm": (ARM, "sin"),
    "cos_arm": (ARM, "cos"),
    "arm_rate": (ARM_RATE, "positive"),
    "action": (ACTION, "positive"),
}


FLOAT_MATH = SimpleNamespace(**vars(math), clip=clip_float)


class Term(NamedTuple):
    """One input of a policy."""

    name: str
    divisor: float = 1.0

    @property
    def signal(self) -> int:
        return TERMS[self.name][0]

    def function(self, xp: Any) -> Callable[[Any], Any]:
        function: Callable[[Any], Any] = getattr(xp, TERMS[self.name][1])
        return function

    def __str__(self) -> str:
        return self.name if self.divisor == 1 else f"{self.name}/{self.divisor:.12g}"


@cache
def parse_terms(text: str) -> tuple[Term, ...]:
    """From "sin_pole,pole_rate/20". Raises a ValueError that completes "it is ..., but"."""
    entries = [entry.strip(" '\"") for entry in text.strip("[]() ").split(",")]
    terms = tuple(map(_parse_term, filter(None, entries)))
    if not 0 < len(terms) <= MAX_TERMS:
        raise ValueError(f"it must list 1 to {MAX_TERMS} of {', '.join(TERMS)}")
    return terms


def _parse_term(entry: str) -> Term:
    name, has_divisor, number = (part.strip() for part in entry.partition("/"))
    sign, name = (-1, name[1:]) if name.startswith("-") else (1, name)
    if name not in TERMS:
        nearest = difflib.get_close_matches(name[:40], TERMS, n=1, cutoff=0)[0]
        raise ValueError(
            f"there is no term {name[:40]!r}. Did you mean '{nearest}'? "
            f"The terms are {', '.join(TERMS)}"
        )
    try:
        divisor = float(number) if has_divisor else 1.0
    except ValueError:
        divisor = math.nan
    if not 1e-9 < abs(divisor) < 1e9:
        raise ValueError(f"the divisor of {name} must be a number other than 0, as in {name}/20")
    return Term(name, sign * divisor)
