"""Whose turn it is, and what it is tested with. No prediction plays a part in that."""

from collections.abc import Sequence

import numpy as np

from rip_common.rig import Rig
from rip_common.timing import TICK_S
from rip_lab.evaluation.on_rig.records import Challenge, Margin, Outcome
from rip_lab.evaluation.on_rig.threshold import Threshold
from rip_lab.trial import MAX_DELAY_S, MAX_RECOVERY_RAD, START_TILT_RAD
from rip_lab.twin.ranges import ideal_reach_rad

# No policy gets beyond these, in the ideal arm's reach and in the pole's time constant.
_MOST_REACH, _MOST_DELAY = 1.15, 1.5


def whose_turn(trial: int, policies: int) -> int:
    """A B C, C B A, then B C A, A C B and so on, so that a steady drift favours none."""
    round_, place = divmod(trial, policies)
    pair, is_backwards = divmod(round_, 2)
    return (pair + (policies - 1 - place if is_backwards else place)) % policies


def reach_of(rig: Rig) -> float:
    """In radians: the tilt that its arm could catch with no lag."""
    return float(ideal_reach_rad(rig.mechanics(), rig.top_speed_rad_s, np))


class Schedule:
    """A policy's trials test its two margins in turn, and each from both sides in turn."""

    def __init__(self, rig: Rig) -> None:
        mechanics, reach_rad = rig.mechanics(), reach_of(rig)
        self.everyday_tilt_rad = min(START_TILT_RAD, reach_rad / 4)
        self._most: dict[Margin, float] = {
            "recovery": min(_MOST_REACH * reach_rad, MAX_RECOVERY_RAD),
            "delay": min(_MOST_DELAY / mechanics.natural_frequency_rad_s, MAX_DELAY_S),
        }

    def threshold(self, margin: Margin, outcomes: Sequence[Outcome]) -> Threshold:
        tests = [(o.challenge.level, o.withstood) for o in outcomes if o.challenge.margin == margin]
        return Threshold(self._most[margin], tests)

    def next_challenge(self, outcomes: Sequence[Outcome]) -> Challenge:
        """`outcomes` are the policy's own so far."""
        pair, is_delay = divmod(len(outcomes), 2)
        side = -1 if pair % 2 else 1
        if not is_delay:
            tilt_rad = self.threshold("recovery", outcomes).quantile(0.5)
            return Challenge(margin="recovery", tilt_rad=side * tilt_rad)
        ticks = round(self.threshold("delay", outcomes).quantile(0.5) / TICK_S)
        tilt_rad = side * self.everyday_tilt_rad
        return Challenge(margin="delay", tilt_rad=tilt_rad, delay_s=ticks * TICK_S)
