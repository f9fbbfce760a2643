"""Finds the time, the pole and the arm in somebody's log, and fits what they allow."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rip_common.errors import RipError
from rip_lab.identification.swing_logs import columns, disturbances
from rip_lab.identification.swing_logs.columns import Track, listed, says
from rip_lab.identification.swing_logs.conversions import (
    angle_of_rates,
    angle_of_tracked_point,
    integral,
)
from rip_lab.identification.swing_logs.held_arm import HeldArmFit
from rip_lab.identification.swing_logs.moving_arm import MovingArmFit, fit_moving_arm
from rip_lab.identification.swing_logs.result import LogFit, estimates_in_seconds, time_unit
from rip_lab.identification.swing_logs.table import Columns, read_table

_MOST_PAIRS, _FEW_COLUMNS = 12, 4
_NO_ARM = "none"


@dataclass(frozen=True)
class LogOptions:
    """What a log cannot say for itself."""

    time_column: str | None = None
    angle_column: str | None = None
    arm_column: str | None = None
    angle_unit: str | None = None
    rate_hz: float | None = None
    counts_per_turn: float | None = None


def fit_log(path: Path, options: LogOptions | None = None) -> LogFit:
    table = read_table(path)
    try:
        return _fit_table(table, options or LogOptions())
    except RipError as error:
        raise RipError(f"{path}: {error}") from error


def _fit_table(table: Columns, options: LogOptions) -> LogFit:
    time_name, tracks = _timed(table, options)
    if options.arm_column == _NO_ARM:
        poles, arms, drives = _poles(table, tracks, options, {}), [], []
    else:
        known_arms = _arms(table, tracks, options)
        poles = _poles(table, tracks, options, known_arms)
        is_converted = any(
            each.name not in tracks or says(each.name, columns.RATE_WORDS) for each in poles
        )
        others = {} if is_converted else _angles(tracks)
        arms = [
            _with_unit(each, options, is_pole=False) for each in (known_arms or others).values()
        ]
        pairs = [(p, a) for p in poles for a in arms if p.name != a.name and a.moves]
        if len(pairs) <= _MOST_PAIRS and (best := fit_moving_arm(pairs)):
            return _of_moving_arm(best, time_name, options)
        drives = [each for name, each in tracks.items() if says(name, columns.DRIVE_WORDS)]
        if known_arms:
            held, arm_share = disturbances.fit_beside_arms(poles, arms)
            return _of_held_arm(held, time_name, arm_share, is_arm_logged=True)
    held, arm_share = disturbances.fit_beside_unknown_columns(poles, arms, drives)
    return _of_held_arm(held, time_name, arm_share, is_arm_logged=False)


def _timed(table: Columns, options: LogOptions) -> tuple[str | None, dict[str, Track]]:
    """The time column's name, unless the rate is given, and the other columns."""
    name = columns.named(table, options.time_column) if options.time_column else None
    if options.rate_hz:
        count = table[name] if name else np.arange(len(next(iter(table.values()))), dtype=float)
        others = {key: column for key, column in table.items() if key != name}
        return None, columns.tracks_of(count / options.rate_hz, others)
    name = name or columns.guess_time(table)
    if says(name, columns.COUNTER_WORDS) and not says(name, columns.TIME_WORDS):
        raise RipError(f"{name[:80]!r} counts rows. Give the rows a second with --rate HZ.")
    others = {key: column for key, column in table.items() if key != name}
    return name, columns.tracks_of(table[name], others)


def _angles(tracks: dict[str, Track]) -> dict[str, Track]:
    """The columns that may hold a measured angle."""
    words = (
        *(columns.RATE_WORDS, columns.ACCELERATION_WORDS),
        *(columns.DRIVE_WORDS, columns.TARGET_WORDS, "time|stamp"),
    )
    angles = {name: each for name, each in tracks.items() if not says(name, "|".join(words))}
    likely = f"{columns.POSITION_WORDS}|{columns.POLE_WORDS}"
    by_name = {name: each for name, each in angles.items() if says(name, likely)}
    return by_name if by_name and len(angles) > _FEW_COLUMNS else angles


def _named(table: Columns, tracks: dict[str, Track], wanted: str) -> Track:
    name = columns.named(table, wanted)
    if name not in tracks:
        raise RipError(f"{name[:80]!r} is the time. Name another of {listed(list(tracks))}.")
    return tracks[name]


def _arms(table: Columns, tracks: dict[str, Track], options: LogOptions) -> dict[str, Track]:
    """Those that are the arm by name. Where the log has only the arm's speed, its integral."""
    taken = columns.named(table, options.angle_column) if options.angle_column else None
    if options.arm_column:
        arms = [_named(table, tracks, options.arm_column)]
        if arms[0].name == taken:
            raise RipError("--arm-column and --angle-column name the same column. Change one.")
    else:
        arms = [
            each
            for name, each in tracks.items()
            if name != taken and says(name, columns.ARM_WORDS) and len(each.time) > 1
            if not says(name, f"{columns.POLE_WORDS}|{columns.TARGET_WORDS}|{columns.DRIVE_WORDS}")
            if not says(name, r"(rotation|orientation|translation) [xyzw]$")
        ]
        angles = _angles(tracks)
        positions = _angles({each.name: each for each in arms})
        rates = [each for each in arms if says(each.name, columns.RATE_WORDS)]
        arms = list(positions.values()) or rates
        if not (taken or angles.keys() - {each.name for each in arms}):
            return {}  # the only angle there is, as on a motor that carries the pendulum itself
    return {
        each.name: integral(each) if says(each.name, columns.RATE_WORDS) else each for each in arms
    }


def _poles(
    table: Columns, tracks: dict[str, Track], options: LogOptions, arms: dict[str, Track]
) -> list[Track]:
    """The columns that may be the pole's, as angles."""
    if options.angle_column:
        pole = _with_unit(_named(table, tracks, options.angle_column), options, is_pole=True)
        if not pole.moves:
            raise RipError(f"{pole.name[:80]!r} does not move. Name another with --angle-column.")
        return [angle_of_rates([pole]) if says(pole.name, columns.RATE_WORDS) else pole]
    moving = {
        name: _with_unit(each, options, is_pole=True)
        for name, each in tracks.items()
        if each.moves and name not in arms
    }
    angles = list(_angles(moving).values())
    if by_name := [each for each in angles if says(each.name, columns.POLE_WORDS)]:
        angles = by_name
    is_joint = [says(e.name, columns.JOINT_WORDS) and not says(e.name, r"\b[xy]\b") for e in angles]
    if tracked := angle_of_tracked_point(
        [e for e, j in zip(angles, is_joint, strict=True) if not j]
    ):
        return [tracked]
    if len(angles) == 2 and says(angles[0].name, r"\bx\b") and says(angles[1].name, r"\by\b"):
        raise RipError(
            f"{listed([each.name for each in angles])} look like a position, not an angle, but lie "
            "on no arc. Give both in one unit of length, or name an angle with --angle-column."
        )
    rates = [
        each
        for name, each in moving.items()
        if says(name, columns.RATE_WORDS) and not says(name, columns.ACCELERATION_WORDS)
        if not says(name, r"absolute|\bm s\b")
    ]
    return [angle_of_rates(rates)] if rates and not angles else angles


def _with_unit(track: Track, options: LogOptions, *, is_pole: bool) -> Track:
    """An arm that is logged in whole numbers is taken to have the pole's kind of encoder."""
    if options.counts_per_turn and (is_pole or not (track.values % 1).any()):
        track = replace(track, unit=("counts", math.tau / options.counts_per_turn))
    elif (unit := options.angle_unit) and is_pole:
        track = replace(track, unit=(unit, columns.ANGLE_UNITS_RAD[unit]))
    return track if says(track.name, columns.RATE_WORDS) else track.unwrapped()


def _of_moving_arm(fit: MovingArmFit, time_name: str | None, options: LogOptions) -> LogFit:
    unit = time_unit(fit.values[0], time_name)
    counts = f"The arm is taken to have {options.counts_per_turn or 0:g} counts a turn as well."
    return LogFit(
        estimates_in_seconds(fit.values, fit.half_widths, unit),
        *(time_name, unit, fit.pole.name, fit.pole_unit, fit.largest_rad),
        half_swings=round(fit.duration * fit.values[0] / math.pi),
        arm_column=fit.arm.name,
        arm_unit=fit.arm_unit,
        warnings=(counts,) if fit.arm_unit == "counts" else (),
    )


def _of_held_arm(
    fit: HeldArmFit, time_name: str | None, arm_share: float, *, is_arm_logged: bool
) -> LogFit:
    """`arm_share` is how far the arm's wobble may have moved the frequency."""
    swing, unit = fit.swing, time_unit(fit.frequency, time_name)
    half_widths = np.hypot(swing.half_widths, [arm_share * fit.frequency, 0, 0])
    warnings = []
    if (error := fit.sensor_scale - 1) != 0:
        warnings.append(
            f"The sensor reads {100 * abs(error):.0f} % {'large' if error > 0 else 'small'}, going "
            "by how much slower the large swings are. The fit allows for it."
        )
    if swing.faster_share:
        warnings.append(
            f"The larger swings are {100 * swing.faster_share:.0f} % faster, as when the arm gives "
            "way. These values are from the small ones after them. Hold the arm, or log it too."
        )
    if arm_share > 0.01:
        warnings.append("The arm wobbles with the pole, which leaves the frequency in doubt.")
    if not (is_arm_logged or swing.faster_share):
        warnings.append(
            "No column is known to be the arm's, so these values are right only if it was held. A "
            "free arm can make the swing a third faster or more. If it was free, log it too."
        )
    return LogFit(
        estimates_in_seconds(swing.values, half_widths, unit),
        *(time_name, unit, fit.pole.name, fit.unit, swing.largest_rad, swing.turns),
        assumes_held_arm=not is_arm_logged,
        warnings=tuple(warnings),
    )
