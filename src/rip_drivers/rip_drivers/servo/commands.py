"""Deciding whether a command from another process may reach the servo."""

import secrets

from rip_drivers.servo.base import STALE_COMMAND_S, ArmServo

_FASTEST_RAD_S = 25.0  # beyond any Velocity Limit: a mistake, not a request to be clamped


class CommandGate:
    """A command must echo the token of a recent reading, which only this clock can date."""

    def __init__(self, servo: ArmServo) -> None:
        self._servo = servo
        self._epoch_us = secrets.randbits(62)  # so that no other driver's token fits
        self.refused = 0

    def token(self, now_s: float) -> int:
        return self._epoch_us + int(now_s * 1e6)

    def admit(
        self, velocity_rad_s: float | None, token: int, now_s: float, *, reset: bool = False
    ) -> None:
        """A stop always counts."""
        is_fresh = 0 <= self.token(now_s) - token < STALE_COMMAND_S * 1e6
        if reset and is_fresh:
            self._servo.reset()
        if velocity_rad_s is None or (is_fresh and abs(velocity_rad_s) <= _FASTEST_RAD_S):
            self._servo.command(velocity_rad_s, now_s)
        else:
            self.refused += 1
