"""Flattens arithmetic that is written for any array module into one plain function of floats.

The control loop runs on cold caches, where calls and loops cost more than the sums in them.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, partialmethod
from types import SimpleNamespace
from typing import Any


class _Traced:
    """A float that is not known yet. Each operation on it adds a line of Python."""

    def __init__(self, name: str, lines: list[str]) -> None:
        self._name, self._lines = name, lines

    def __format__(self, _: str) -> str:
        return self._name

    def apply(self, template: str, *others: "_Traced | float") -> "_Traced":
        """`template` has {0} for this value, and {1} onwards for the others."""
        if template in ("{0} * {1}", "{0} / {1}") and others == (1,):
            return self
        name = f"v{len(self._lines)}"
        operands = [each if isinstance(each, _Traced) else float(each) for each in others]
        self._lines.append(f"{name} = {template.format(self, *operands)}")
        return _Traced(name, self._lines)

    __add__ = __radd__ = partialmethod(apply, "{0} + {1}")
    __mul__ = __rmul__ = partialmethod(apply, "{0} * {1}")
    __sub__ = partialmethod(apply, "{0} - {1}")
    __truediv__ = partialmethod(apply, "{0} / {1}")
    __mod__ = partialmethod(apply, "{0} % {1}")


def _apply(template: str, value: _Traced, *others: float) -> _Traced:
    return value.apply(template, *others)


_TRACING_MATH = SimpleNamespace(
    positive=lambda value: value,
    sin=partial(_apply, "sin({0})"),
    cos=partial(_apply, "cos({0})"),
    clip=partial(_apply, "{1} if {0} < {1} else {2} if {0} > {2} else {0}"),
)


def straight_line(function: Callable[..., Sequence[Any]], arity: int) -> Callable[..., Any]:
    """`function` takes `arity` values and the array module `xp`, and must not branch on values."""
    names = [f"x{index}" for index in range(arity)]
    lines: list[str] = []
    results = function(*(_Traced(name, lines) for name in names), xp=_TRACING_MATH)
    body = "; ".join([*lines, "return " + "".join(f"{result}, " for result in results)])
    return _compiled(f"def flattened({', '.join(names)}): {body}")


@lru_cache(maxsize=16)  # each simulated trial asks for the same one
def _compiled(source: str) -> Callable[..., Any]:
    scope: dict[str, Any] = {"sin": math.sin, "cos": math.cos, "inf": math.inf}
    exec(source, scope)
    flattened: Callable[..., Any] = scope["flattened"]
    return flattened
