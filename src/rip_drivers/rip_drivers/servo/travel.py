"""What the arm's angle says about its travel: whether it turns, and whether it is blocked."""

import math

_MOVED_RAD = math.radians(1.8)  # well beyond the backlash
_TURNING_RAD, _TURNING_S = math.radians(0.33), 0.012  # about 0.5 rad/s
BLOCKED_TRAVEL_RAD = 0.25  # asked for in vain: by then a servo pushes with most of its torque
_BLOCKED_TIME_S = 0.25  # well beyond the slowest servo's lag
_STROKE_S = 0.12  # a slow servo may sit out shorter ones


class Travel:
    def __init__(self, start_rad: float) -> None:
        self._angle_rad = self._anchor_rad = start_rad
        self._mark_rad, self._marked_s = start_rad, -math.inf
        self._asked_rad = self._asked_s = 0.0

    def follow(self, angle_rad: float, now_s: float) -> None:
        self._angle_rad = angle_rad
        if abs(angle_rad - self._mark_rad) > _TURNING_RAD:
            self._mark_rad, self._marked_s = angle_rad, now_s

    def is_turning(self, now_s: float) -> bool:
        return now_s - self._marked_s < _TURNING_S

    def is_blocked(self, goal_rad_s: float | None, elapsed_s: float, least_rad: float) -> bool:
        """True once the arm has been told to go far one way, and has long not moved."""
        if goal_rad_s is None or abs(self._angle_rad - self._anchor_rad) > _MOVED_RAD:
            self._anchor_rad = self._angle_rad
            self._asked_rad = self._asked_s = 0.0
            return False
        # A swing-up reverses too soon for the clock, so a whole stroke in vain is not forgotten.
        if self._asked_s < _STROKE_S or abs(self._asked_rad) <= least_rad:
            if goal_rad_s * self._asked_rad < 0:
                self._asked_rad = self._asked_s = 0.0
            self._asked_rad += goal_rad_s * elapsed_s
        # A creeping goal moves no arm, so the clock starts once a free one would have to move.
        if abs(self._asked_rad) > 2 * _MOVED_RAD:
            self._asked_s += elapsed_s
        return self._asked_s > _BLOCKED_TIME_S and abs(self._asked_rad) > least_rad
