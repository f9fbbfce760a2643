"""Finds the time and the pole's angle in somebody's log, works out their units, and fits them."""

import difflib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rip_common.errors import RipError
from rip_common.identified import Estimate
from rip_lab.identification import summary
from rip_lab.identification.free_swing import MIN_TURNS, Swing, fit_swing
from rip_lab.identification.intervals import Floats, estimate
from rip_lab.identification.table import Table, read_table

_TIME_UNITS_S = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_ANGLE_UNITS_RAD = {"rad": 1.0, "deg": math.pi / 180, "turns": math.tau}
# Pendulums from 4 mm to 10 m. The span is under 1000, so only one unit of time can fit.
_FREQUENCIES_RAD_S = (1.0, 50.0)
_TIME_WORDS = r"time|stamp|zeit|temps|tiempo|millis|micros|elapsed|\b(t|[mµun]?s|secs?|seconds)\b"
_COUNTER_WORDS = r"\b(index|seq|sample|frame|row|count|n|no|id)\b"
_NOT_ANGLE_WORDS = (
    r"vel|rate\b|speed|gyro|omega|dot\b|effort|torque|accel|current|volt|\b(rad|deg) s\b"
)


@dataclass(frozen=True)
class LogFit:
    estimates: dict[str, Estimate]  # the frequency and both frictions, by their keys in a rig file
    time_column: str
    time_unit: str
    angle_column: str
    angle_unit: str
    half_swings: int
    largest_swing_rad: float

    def as_json(self) -> dict[str, Any]:
        about = {key: value for key, value in vars(self).items() if key != "estimates"}
        return summary.as_json(self.estimates) | about

    def as_text(self) -> str:
        return (
            f"{summary.as_text(self.estimates)}\n\nFrom {self.half_swings} half swings of up to "
            f"{math.degrees(self.largest_swing_rad):.0f}° in {self.angle_column!r} "
            f"({self.angle_unit}), timed by {self.time_column!r} ({self.time_unit})."
        )


def fit_log(path: Path, time_column: str | None = None, angle_column: str | None = None) -> LogFit:
    table = read_table(path)
    time_name = _named(table, time_column, path) if time_column else _guess_time(table, path)
    if _says(time_name, _COUNTER_WORDS) and not _says(time_name, _TIME_WORDS):
        raise RipError(
            f"{path}: '{time_name[:80]}' counts rows, and the time between them is unknown. "
            "Add a column of seconds: the count over the sample rate."
        )
    if angle_column:
        names = [_named(table, angle_column, path)]
    else:
        others = [name for name in table if name != time_name]
        angles = [name for name in others if not _says(name, _NOT_ANGLE_WORDS)]
        names = [name for name in angles if _says(name, "pole|pend")] or angles

    swings = {name: _fit_in_each_unit(table[time_name], table[name]) for name in names}
    angle_name, angle_unit, swing = _choose(swings, path)
    low, high = _FREQUENCIES_RAD_S
    units = [unit for unit, size in _TIME_UNITS_S.items() if low < swing.values[0] / size < high]
    if not units:
        raise RipError(
            f"{path}: one swing takes {math.tau / swing.values[0]:.3g} in '{time_name}', which is "
            "no pendulum's period in s, ms, µs or ns. Name the time column with --time-column."
        )
    scale = _TIME_UNITS_S[units[0]] ** -np.array([1.0, 1.0, 2.0])
    values, half_widths = swing.values * scale, swing.half_widths * scale
    tolerances = values * [0.01, 0.5, 0.5]
    keys = ("natural_frequency_rad_s", "viscous_friction_per_s", "dry_friction_rad_s2")
    estimates = {
        key: estimate(values[i], half_widths[i], tolerance=tolerances[i])
        for i, key in enumerate(keys)
    }
    return LogFit(
        estimates, time_name, units[0], angle_name, angle_unit, swing.turns, swing.largest_rad
    )


def _says(name: str, words: str) -> bool:
    return bool(re.search(words, re.sub(r"[\W_]+", " ", name.lower())))


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names[:12]) + ", ..." * (len(names) > 12)


def _named(table: Table, wanted: str, path: Path) -> str:
    """By its name, a part of its name that no other has, or its number from 1."""
    names, key = list(table), wanted.strip().lower()
    numbered = [name for number, name in enumerate(names, 1) if str(number) == key]
    exact = [name for name in names if name.lower() == key]
    matches = exact or numbered or [name for name in names if key in name.lower()]
    if len(matches) == 1:
        return matches[0]
    nearest = matches or difflib.get_close_matches(wanted, names, len(names), 0)
    raise RipError(f"{path} has no single column {wanted!r}. Choose from {_listed(nearest)}.")


def _guess_time(table: Table, path: Path) -> str:
    """A column that keeps rising is a clock if its name says so, or if it is no row counter."""
    named, unnamed = {}, {}
    for name, column in table.items():
        steps = np.diff(column[np.isfinite(column)])
        moving = steps[steps != 0]
        if len(moving) <= len(column) / 50 or abs(np.sign(moving).mean()) < 0.98:
            continue
        if _says(name, _TIME_WORDS):
            # Best is one that does not keep starting again, as a stamp's nanoseconds do.
            named[name] = (len(moving) - abs(np.sign(moving).sum()) <= 2, len(moving))
        elif np.median(np.abs(moving)) != 1 and not _says(name, _COUNTER_WORDS):
            unnamed[name] = np.abs(moving).sum()
    if named:
        return max(named, key=named.__getitem__)
    if unnamed and max(unnamed.values()) < 1.05 * min(unnamed.values()):
        return next(iter(unnamed))
    raise RipError(
        f"{path}: cannot tell which column is the time. "
        f"Name one of {_listed(list(table))} with --time-column."
    )


def _in_order(time: Floats, angle: Floats) -> tuple[Floats, Floats]:
    """Newest first is turned round, and where the clock starts again the log goes on."""
    steps = np.diff(time)
    if np.sign(steps).sum() < 0:
        time, angle, steps = time[::-1], angle[::-1], -steps[::-1]
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 1.0
    elapsed = np.cumsum(np.insert(np.where(steps < -20 * usual, 1000 * usual, steps), 0, 0))
    # A coarse clock gives several samples one time.
    elapsed, group = np.unique(elapsed, return_index=True)
    return elapsed, angle[group]


def _fit_in_each_unit(time: Floats, angle: Floats) -> dict[str, Swing]:
    known = np.isfinite(time) & np.isfinite(angle)
    if known.sum() < 4 * MIN_TURNS:
        return {}
    time, angle = _in_order(time[known], angle[known])
    swings = {unit: fit_swing(time, angle * size) for unit, size in _ANGLE_UNITS_RAD.items()}
    return {unit: swing for unit, swing in swings.items() if swing}


def _choose(swings: dict[str, dict[str, Swing]], path: Path) -> tuple[str, str, Swing]:
    """Large swings are slower by a known law, which only the right column and unit obey."""
    found = [(name, *_likeliest_unit(name, units)) for name, units in swings.items() if units]
    if not found:
        raise RipError(
            f"{path} has no free swing in {_listed(list(swings)) or 'an angle column'}. Log at "
            f"least {MIN_TURNS} untouched swings in radians, degrees or turns, or name the pole's "
            "column with --angle-column."
        )
    lawful = [each for each in found if each[2].size_effect < 0.025]
    if not lawful:
        raise RipError(
            f"{path}: {_listed([name for name, *_ in found])} does not swing as a pendulum's angle "
            "does in radians, degrees or turns. Convert it, or name another with --angle-column."
        )
    best = max(lawful, key=lambda each: each[2].travel_rad)
    # The height of a swinging tip looks like an angle too, at twice the frequency.
    for name, _, swing in found:
        is_half = abs(swing.values[0] / best[2].values[0] - 0.5) < 0.05
        if is_half and swing.turns > best[2].turns / 4:
            raise RipError(
                f"{path}: {_listed([name, best[0]])} look like a position, not an angle. Add a "
                "column of the angle, such as atan2(x, y) about the hinge, and name it with "
                "--angle-column."
            )
    rivals = [
        name
        for name, _, swing in lawful
        if abs(swing.values[0] / best[2].values[0] - 1) > 0.005
        and swing.travel_rad > best[2].travel_rad / 5
    ]
    if rivals:
        raise RipError(
            f"{path}: more than one column swings. "
            f"Name the pole's, one of {_listed([best[0], *rivals])}, with --angle-column."
        )
    return best


def _likeliest_unit(name: str, swings: dict[str, Swing]) -> tuple[str, Swing]:
    """The unit in the name, or else radians, unless another fits clearly better."""
    usual = "deg" if "°" in name or _says(name, r"deg|\bgrad") else "rad"
    most = max(swing.turns for swing in swings.values())

    def misfit(unit: str) -> float:
        swing = swings[unit]
        doubt = 1.0 if unit == usual else 2.0 if unit != "turns" else 3.0
        return doubt * (swing.scatter + swing.size_effect + 0.001) * (most / swing.turns) ** 2

    unit = min(swings, key=misfit)
    return unit, swings[unit]
