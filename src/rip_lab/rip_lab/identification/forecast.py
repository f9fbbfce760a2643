"""How well the twin foretells segments that the fit never saw, from the goals alone."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from rip_common.estimation.clock import Floats
from rip_lab.identification.segments import LEAD_TICKS, Segments
from rip_lab.identification.servo_fit import ReplayInputs, simulate

_UPRIGHT_HORIZON_TICKS = 50
_LEAST_EXPLAINED = 0.8
_simulate = jax.jit(simulate)


@dataclass(frozen=True)
class Comparison:
    """One joint's angle, measured and foretold: a row a tick, and a column a held-out segment."""

    measured_rad: Floats
    forecast_rad: Floats

    @property
    def error_rad(self) -> float:
        return float(np.sqrt(np.mean((self.forecast_rad - self.measured_rad) ** 2)))

    @property
    def explained(self) -> float:
        """The share of the motion's variance."""
        return float(1 - self.error_rad**2 / self.measured_rad.var(axis=0).mean())


@dataclass(frozen=True)
class Forecast:
    """Both joints' held-out motion, beside the twin's."""

    arm: Comparison
    pole: Comparison

    @property
    def error_rad(self) -> float:
        """Over both joints."""
        return float(np.hypot(self.arm.error_rad, self.pole.error_rad) / np.sqrt(2))

    @property
    def is_good(self) -> bool:
        return min(self.arm.explained, self.pole.explained) >= _LEAST_EXPLAINED


def forecast(
    segments: Segments, replay: ReplayInputs, servo_values: Floats, residual: Partial | None = None
) -> Forecast:
    """The twin's pole is set at the start of each segment; upright, every 0.1 s."""
    tick = np.arange(-LEAD_TICKS, segments.ticks)
    horizon = segments.ticks if segments.hanging else _UPRIGHT_HORIZON_TICKS
    unguided = replay._replace(guided=jnp.asarray((tick < 0) | (tick % horizon == 0)))
    motion = _simulate(servo_values, unguided, residual)
    arm, pole, true_arm, true_pole = (
        np.asarray(signal, float)[-segments.ticks :, segments.held_out]
        for signal in (
            motion.arm_rad,
            motion.pole_rad,
            replay.measured.arm_rad,
            replay.measured.pole_rad,
        )
    )
    arm = arm - np.mean(arm - true_arm, axis=0)
    return Forecast(Comparison(true_arm, arm), Comparison(true_pole, pole))
