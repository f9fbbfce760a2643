"""Which column swings freely, and in which unit: large swings are slower by a known law."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rip_common.errors import RipError
from rip_lab.identification.swing_logs.columns import LEAST_SWING_DEG, Track, listed
from rip_lab.identification.swing_logs.free_swing import MIN_TURNS, FreeSwing, fit_free_swing

_MOST_SIZE_EFFECT = 0.025
_SENSOR_SCALES = (0.75, 1.33)  # beyond these it is another unit, or no angle
_SAME_FREQUENCY = 0.005
_CLEAN_MISFIT = 0.01


class AmbiguousLogError(RipError):
    """The log has a free swing, and a flag would say how to read it."""


@dataclass(frozen=True)
class HeldArmFit:
    pole: Track
    unit: str
    swing: FreeSwing
    sensor_scale: float = 1.0  # the reading over the true angle
    other_unit: str | None = None  # that is as likely, and gives another frequency

    @property
    def frequency(self) -> float:
        return float(self.swing.values[0])


def fit_held_arm(tracks: Sequence[Track]) -> HeldArmFit:
    found = [fit for track in tracks if track.moves and (fit := _in_likeliest_unit(track))]
    lawful = [each for each in found if each.swing.size_effect < _MOST_SIZE_EFFECT]
    if not lawful:
        raise RipError(_why_none(tracks, found))
    best = max(lawful, key=lambda each: each.swing.travel_rad)
    # The height of a swinging tip looks like an angle too, at twice the frequency.
    for each in found:
        is_half = abs(each.frequency / best.frequency - 0.5) < 0.05
        if is_half and each.swing.turns > best.swing.turns / 4:
            raise RipError(
                f"{listed([each.pole.name, best.pole.name])} look like a position, not an angle. "
                "Give both in one unit of length, or add the angle and name it with --angle-column."
            )
    rivals = [
        each.pole.name
        for each in lawful
        if abs(each.frequency / best.frequency - 1) > _SAME_FREQUENCY
        and each.swing.travel_rad > best.swing.travel_rad / 5
    ]
    if rivals:
        raise AmbiguousLogError(
            "more than one column swings. "
            f"Name the pole's, one of {listed([best.pole.name, *rivals])}, with --angle-column."
        )
    if best.other_unit:
        raise AmbiguousLogError(
            f"{best.pole.name[:80]!r} may be in {best.unit} or in {best.other_unit}, and the "
            "frequency depends on which. Say it with --angle-unit."
        )
    return best


def _why_none(tracks: Sequence[Track], found: Sequence[HeldArmFit]) -> str:
    for track in tracks:
        is_whole = track.moves and not track.unit and not (track.values % 1).any()
        # Read as a small angle, any unit gives the beat.
        if is_whole and fit_free_swing(track.time, track.values / np.ptp(track.values)):
            return (
                f"{track.name[:80]!r} holds whole numbers that are no degrees, as an encoder's "
                "counts are. Give its --counts-per-turn."
            )
    if found:
        return (
            f"{listed([each.pole.name for each in found])} swings, but not as a free pendulum's "
            "angle does. If an arm moves under it, log that too and name it with --arm-column. "
            "Otherwise give --counts-per-turn, or name another column with --angle-column."
        )
    return (
        f"there is no free swing in {listed([each.name for each in tracks]) or 'any column'}. Log "
        f"at least {MIN_TURNS + 2} untouched half swings, or a driven pole together with its arm "
        "(--angle-column, --arm-column)."
    )


def _in_likeliest_unit(track: Track) -> HeldArmFit | None:
    """The unit in the name, or else radians, unless another fits clearly better."""
    sizes_rad = track.possible_units()
    tried = {unit: fit_free_swing(track.time, track.values * s) for unit, s in sizes_rad.items()}
    swings = {unit: swing for unit, swing in tried.items() if swing}
    if not swings:
        return None
    most = max(swing.turns for swing in swings.values())
    misfits = {
        unit: (swing.scatter + swing.size_effect + 0.001) * (most / swing.turns) ** 2
        for unit, swing in swings.items()
    }
    penalties = {"turns": 3.0, track.named_unit or "rad": 1.0 if track.named_unit else 1.5}
    unit = min(swings, key=lambda each: penalties.get(each, 2.0) * misfits[each])
    fit = HeldArmFit(track, unit, swings[unit])
    is_tiny = unit == "deg" and np.ptp(track.values) < LEAST_SWING_DEG and "rad" in sizes_rad
    if is_tiny and not track.named_unit:
        if "rad" in swings and abs(swings["rad"].values[0] / fit.frequency - 1) < _SAME_FREQUENCY:
            return HeldArmFit(track, "rad", swings["rad"])
        if misfits[unit] > _CLEAN_MISFIT or fit.swing.turns < 2 * MIN_TURNS:
            return replace(fit, other_unit="rad")
    for other in () if track.named_unit else swings.keys() - {unit, "turns"}:
        differs = abs(swings[other].values[0] / fit.frequency - 1) > 2 * _SAME_FREQUENCY
        if differs and misfits[other] < 1.3 * misfits[unit]:
            return replace(fit, other_unit=other)
    return _with_true_scale(fit, sizes_rad[unit])


def _with_true_scale(fit: HeldArmFit, unit_rad: float) -> HeldArmFit:
    """A potentiometer may read a tenth too much or too little, and large swings show it."""
    if fit.swing.size_effect < 0.01 or fit.swing.largest_rad < math.radians(30):
        return fit
    angle_rad, scale, swing = np.unwrap(fit.pole.values * unit_rad), 1.0, fit.swing
    for _ in range(4):
        scale *= swing.true_scale
        if not _SENSOR_SCALES[0] < scale < _SENSOR_SCALES[1]:
            return fit
        swing = fit_free_swing(fit.pole.time, angle_rad * scale) or fit.swing
    if abs(scale - 1) > 0.03 and swing.scatter < fit.swing.scatter / 2:
        return replace(fit, swing=swing, sensor_scale=1 / scale)
    return fit
