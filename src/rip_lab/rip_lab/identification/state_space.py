"""A measured rig's linear model, for people and for programs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rip_common.identified import SWING_KEYS
from rip_common.linear_model import INPUTS, STATES, LinearModel, linearize
from rip_common.rig import Rig
from rip_common.timing import TICK_S
from rip_lab import page
from rip_lab.identification.summary import label

_TITLE = "Linear model"
_NONE = "None: this data does not settle the natural frequency and the coupling."
_INPUT = INPUTS["velocity"]


def as_json(rig: Rig) -> dict[str, Any] | None:
    if not (models := list(_models(rig).values())):
        return None
    continuous, discrete = ({"A": each.A.tolist(), "B": each.B.tolist()} for each in models)
    return {
        "states": list(STATES),
        "input": _INPUT,
        "continuous": continuous,
        "discrete": discrete | {"period_s": TICK_S},
    }


def as_text(rig: Rig) -> str:
    lines = [f"{_TITLE}: {_note(rig)}"]
    for equation, model in _models(rig).items():
        lines.append(f"  {equation:<68}B")
        lines += ["    {:<14}{:<14}{:<14}{:<24}{}".format(*row[1:]) for row in _rows(model)]
    return "\n".join(lines)


def as_tables(rig: Rig) -> Iterator[page.Table]:
    header = ("", *(f"A: {state}" for state in STATES), "B")
    for equation, model in _models(rig).items():
        yield page.Table(f"{_TITLE}: {equation}", header, _rows(model), _note(rig))


def _models(rig: Rig) -> dict[str, LinearModel]:
    """None where it would be the reference rig's."""
    if not set(SWING_KEYS) <= rig.measured_values.keys():
        return {}
    return {
        "x' = A x + B u": linearize(rig),
        f"x[k+1] = A x[k] + B u[k], at {1 / TICK_S:g} Hz": linearize(rig, period_s=TICK_S),
    }


def _note(rig: Rig) -> str:
    if not _models(rig):
        return _NONE
    typical = "" if "servo_lag_s" in rig.measured_values else " The servo's lag is a typical one."
    settled = rig.identified.settled_values if rig.identified else {}
    earlier = " and ".join(label(key).lower() for key in SWING_KEYS if key not in settled)
    source = f" It takes the {earlier} from rip setup, not from this data." if earlier else ""
    return f"About upright, with x = [{', '.join(STATES)}] and u = {_INPUT}.{source}{typical}"


def _rows(model: LinearModel) -> list[list[str]]:
    numbers = np.hstack([model.A, model.B]) + 0.0  # no -0
    return [[state, *(f"{x:.6g}" for x in row)] for state, row in zip(STATES, numbers, strict=True)]
