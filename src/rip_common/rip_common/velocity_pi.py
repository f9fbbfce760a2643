"""The servo's PI velocity controller, for floats, NumPy arrays and JAX arrays alike.

    duty = clip(kp * (reference - filtered speed) + ki * integral(reference - speed))

Only the proportional term sees the speed through the feedback delay and filter.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rip_common.servo_model import FEEDBACK_DELAY_S, FEEDBACK_FILTER_S

Value: TypeAlias = Any  # a float, or an array
# The integral's duty, the filtered speed, and the feedback's delay line, oldest first. It is a
# plain tuple, since the plant makes one at every step.
PiState: TypeAlias = tuple[Value, Value, tuple[Value, ...]]


def clip_float(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


class VelocityPi:
    """The controller at one step size. For arrays, `clip` is `numpy.clip` or `jax.numpy.clip`."""

    def __init__(self, step_s: float, clip: Callable[..., Value] = clip_float) -> None:
        self._step_s = step_s
        self._clip = clip
        self._filter_weight = -math.expm1(-step_s / FEEDBACK_FILTER_S)

    def steady(self, speed_rad_s: Value, duty: Value) -> PiState:
        """The state after a long time at this speed and duty."""
        return duty, speed_rad_s, (speed_rad_s,) * round(FEEDBACK_DELAY_S / self._step_s)

    def step(
        self,
        state: PiState,
        kp: Value,
        ki: Value,
        reference_rad_s: Value,
        speed_rad_s: Value,
        max_duty: Value = 1.0,
    ) -> tuple[Value, PiState]:
        """The duty for the next step, and the next state."""
        integral, filtered, recent = state
        recent = (*recent, speed_rad_s)
        filtered = filtered + self._filter_weight * (recent[0] - filtered)
        increment = ki * (reference_rad_s - speed_rad_s) * self._step_s
        duty = integral + increment + kp * (reference_rad_s - filtered)
        # Anti-windup: while the duty is saturated, the integral may only shrink.
        integrates = (abs(duty) <= max_duty) | (abs(integral + increment) <= abs(integral))
        next_state = integral + integrates * increment, filtered, recent[1:]
        return self._clip(duty, -max_duty, max_duty), next_state


def feedback_response(kp: Value, ki: Value, frequency_rad_s: Value) -> Value:
    """The transfer function from the speed to minus the duty, short of saturation."""
    s = 1j * frequency_rad_s
    return kp * np.exp(-s * FEEDBACK_DELAY_S) / (1 + s * FEEDBACK_FILTER_S) + ki / s
