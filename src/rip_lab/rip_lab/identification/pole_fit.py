"""The pole's values, from how it answered the arm's measured motion. No servo model comes in.

The twin's angle is compared with the gyro's integral. Each stretch has a start of its own, which
keeps an upright pole from running away and a wrong frequency from falling out of step.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import gaussian_filter1d

from rip_common.timing import TICK_S
from rip_lab.identification.intervals import Floats
from rip_lab.identification.least_squares import Solution, Unknown, solve
from rip_lab.identification.stretches import LEAD_TICKS, Stretches
from rip_lab.twin.physics import Motion, Pole, follow_arm

UNKNOWNS = {
    "natural_frequency_rad_s": Unknown(8.0, 8.0),
    "coupling": Unknown(1.0, 3.0),
    "viscous_friction_per_s": Unknown(0.1, 1.0),
    "dry_friction_rad_s2": Unknown(0.1, 1.0),
    "imu_delay_s": Unknown(0.004, 0.03),
    "gyro_bias_rad_s": Unknown(0.0, 0.1),
    # A hinge axis that is a little off lets some of the arm's own turning into the gyro.
    "gyro_leak": Unknown(0.0, 0.03),
}
_GYRO_NOISE = 0.1  # of its integral over a stretch, as a share of the encoder's
_DELAYS_S = np.arange(-0.008, 0.08, 0.004)


@dataclass(frozen=True)
class PoleFit:
    solution: Solution
    # The pole's true motion as best we know it, on the arm's clock, with the lead.
    angle_rad: Floats
    rate_rad_s: Floats
    unexplained: float  # of the pole's motion in the fitted stretches, as a share of its size

    @property
    def pole(self) -> Pole:
        return Pole(*self.solution.values[:4])


def first_guesses(stretches: Stretches) -> list[Floats]:
    """Linear regression at each delay, best first. A mirrored rig has a negative coupling."""
    # Balancing moves the arm by a few steps of its encoder, which takes more smoothing.
    blur = 6 if stretches.hanging else 16
    inner = slice(4 * blur, -4 * blur, 4)

    def smooth(signal: Floats, later_s: float, order: int = 0) -> Floats:
        part = stretches.part(signal, later_s=later_s)
        blurred = gaussian_filter1d(part, blur, axis=0, order=order)[inner] / TICK_S**order
        return np.asarray(blurred - blurred.mean(axis=0))

    offset_rad = np.mean(stretches.attitude_rad - stretches.gyro_turn_rad, axis=0)
    angle_rad = stretches.gyro_turn_rad + offset_rad
    push = smooth(stretches.arm_rate_rad_s, 0, order=1)
    found = []
    for delay_s in _DELAYS_S:
        cosine = np.cos(stretches.part(angle_rad, later_s=delay_s)[inner])
        causes = np.dstack([smooth(np.sin(angle_rad), delay_s), -cosine * push])
        effect = smooth(stretches.gyro_rad_s, delay_s, order=1)
        misfit = effect.std(axis=0) + 1e-6
        for _ in range(3):  # stretches with a tap in them count for less each time
            weighted = (causes / misfit[:, None]).reshape(-1, 2), (effect / misfit).ravel()
            stiffness, coupling = np.linalg.lstsq(*weighted, rcond=None)[0]
            misfit = (causes @ [stiffness, coupling] - effect).std(axis=0) + 1e-6
        values = np.array([np.sqrt(abs(stiffness)), coupling, 0.1, 0.1, delay_s, 0.0, 0.0])
        found.append((np.log(misfit).sum(), values))
    return [values for _, values in sorted(found, key=lambda each: each[0])]


def fit_pole(stretches: Stretches, guesses: list[Floats]) -> PoleFit:
    def errors(values: Floats) -> tuple[Floats, Floats]:
        """In radians of the arm. The encoder's steps reach the pole times the coupling, so errors
        in the pole's own radians would favour a small one."""
        errors_rad, slopes, _ = _compare(stretches, values)
        noise = np.hypot(values[1], _GYRO_NOISE)
        slopes[..., 1] -= errors_rad * values[1] / noise**2
        return errors_rad / noise, slopes / noise

    prompt = min(guesses, key=lambda guess: abs(guess[4] - UNKNOWNS["imu_delay_s"].usual))
    # In the small motions of balancing, a free leak would only fit the encoder's steps.
    unknowns = UNKNOWNS if stretches.hanging else UNKNOWNS | {"gyro_leak": Unknown(0.0, 1e-4)}
    solution = solve(
        errors,
        unknowns,
        [guesses[0], guesses[3], prompt],
        ~stretches.held_out,
        stretches.leeway_rad,
    )
    errors_rad, _, offset_rad = _compare(stretches, solution.values)
    turn_rad, rate_rad_s, _ = _gyro(stretches, solution.values)
    motion_rad = turn_rad[LEAD_TICKS:, solution.used].std(axis=0)
    unexplained = np.sqrt(np.mean(errors_rad[:, solution.used] ** 2) / np.mean(motion_rad**2))
    return PoleFit(solution, turn_rad + offset_rad, rate_rad_s, float(unexplained))


def _gyro(stretches: Stretches, values: Floats) -> tuple[Floats, Floats, Floats]:
    """The angle turned and the rate, corrected, and what a unit bias and leak add to that angle."""
    turn_rad, rate_rad_s, attitude_rad = (
        stretches.part(signal, lead=True, later_s=values[4])
        for signal in (stretches.gyro_turn_rad, stretches.gyro_rad_s, stretches.attitude_rad)
    )
    leaking = stretches.part(stretches.arm_rate_rad_s, lead=True) * np.cos(attitude_rad)
    false_rates = np.dstack([np.ones_like(leaking), leaking])
    false_turns = TICK_S * (np.cumsum(false_rates, axis=0) - false_rates / 2)
    return turn_rad - false_turns @ values[5:], rate_rad_s - false_rates @ values[5:], false_turns


def _compare(stretches: Stretches, values: Floats) -> tuple[Floats, Floats, Floats]:
    """With each stretch's start at its best: errors, derivatives and the gyro's angle offset."""
    turn_rad, rate_rad_s, false_turns = (each[LEAD_TICKS:] for each in _gyro(stretches, values))
    attitude_rad = stretches.part(stretches.attitude_rad, later_s=values[4])
    start = np.array([turn_rad[0] + np.mean(attitude_rad - turn_rad, axis=0), rate_rad_s[0]])
    arm_rates = stretches.part(stretches.arm_rate_rad_s)
    for _ in range(3):
        angle_rad, by_pole, by_start = (
            np.asarray(each, float) for each in _follow(values[:4], start, arm_rates)
        )
        errors = angle_rad - turn_rad[1:]
        free = np.dstack([by_start, np.ones_like(errors)]).transpose(1, 0, 2)
        inverse = np.linalg.solve(
            free.transpose(0, 2, 1) @ free + 1e-6 * np.eye(3), free.transpose(0, 2, 1)
        )
        shift = (inverse @ errors.T[..., None])[..., 0].T
        start = start - np.clip(shift[:2], -0.2, 0.2)

    both = np.dstack([errors, by_pole, -rate_rad_s[1:], false_turns[1:]]).transpose(1, 0, 2)
    both = (both - free @ (inverse @ both)).transpose(1, 0, 2)
    return both[..., 0], both[..., 1:], shift[2]


@jax.jit
def _follow(values: jax.Array, start: jax.Array, arm_rates: jax.Array) -> tuple[jax.Array, ...]:
    """The pole's angles, and their derivatives by its values and by each stretch's own start."""

    def angles(change: jax.Array) -> tuple[jax.Array, jax.Array]:
        pole_rad, rate_rad_s = start + change[4:, None]
        first = Motion(pole_rad, rate_rad_s, jnp.zeros_like(pole_rad), arm_rates[0])
        angle_rad = follow_arm(Pole(*(values + change[:4])), first, arm_rates[1:]).pole_rad
        return angle_rad, angle_rad

    slopes, angle_rad = jax.jacfwd(angles, has_aux=True)(jnp.zeros(6))
    return angle_rad, slopes[..., :4], slopes[..., 4:]
