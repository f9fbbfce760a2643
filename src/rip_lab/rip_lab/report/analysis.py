"""Everything that is worked out from one recording."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rip_common.signals import State
from rip_common.tick import Ticks
from rip_common.timing import TICK_S
from rip_lab.recording import Recording
from rip_lab.report import fits, motion
from rip_lab.report.figures import Figures, episode_figures, run_figures
from rip_lab.report.spectrum import Spectrum, held_actions, spectrum

_BIAS_SHOWS_AFTER_S = 0.5
_KNOCK_TO_FALL_S = 0.35


@dataclass(frozen=True)
class Analysis:
    recording: Recording
    episodes: list[slice]
    figures: Figures
    servo: fits.Servo | None
    tilt_had_settled: bool  # its bias is not from the seconds round a swing-up
    spectrum: Spectrum | None

    @property
    def longest_episode_s(self) -> float:
        time_s = self.recording.ticks["time_s"]
        return max((time_s[each][-1] - time_s[each][0] for each in self.episodes), default=0.0)

    def figure(self, key: str) -> float:
        """NaN where it is unknown, so that it passes no threshold."""
        value = self.figures[key]
        return math.nan if value is None else value


def analyse(recording: Recording) -> Analysis:
    ticks = recording.ticks
    episodes, driven = motion.episodes(ticks), motion.is_driven(ticks)
    pieces = motion.driven_pieces(ticks, driven)
    gyro = fits.fit_gyro(pieces) if pieces else None
    swing = settled_swing = gyro and _fit_swing(ticks, driven, gyro)
    if gyro and (shaken := motion.is_shaken(ticks)).any():
        settled_swing = _fit_swing(ticks, driven & ~shaken, gyro)
    tilt_fit = settled_swing or swing
    # Swinging up a heavy pole takes more torque than the servo has, which looks like lag.
    gentle = motion.driven_pieces(ticks, driven & (ticks["state"] != State.SWINGING_UP))
    servo = next(filter(None, (fits.fit_servo(each) for each in (gentle, pieces) if each)), None)
    shows_bias = any(len(each.pole_rad) * TICK_S > _BIAS_SHOWS_AFTER_S for each in pieces)
    figures = {
        **run_figures(recording, episodes),
        **episode_figures(recording),
        "sensor_delay_s": swing.imu_delay_s + usual_delay_s(recording, "imu") if swing else None,
        "tilt_bias_rad": tilt_fit.tilt_bias_rad if tilt_fit and shows_bias else None,
        "gyro_bias_rad_s": gyro.bias_rad_s if gyro and shows_bias else None,
        "gyro_scale": gyro.scale if gyro else None,
        "coupling": swing.coupling if swing else None,
        "servo_lag_s": servo.lag_s if servo else None,
        "servo_gain": servo.gain if servo else None,
    }
    return Analysis(
        recording,
        episodes,
        {key: x if x is not None and math.isfinite(x) else None for key, x in figures.items()},
        servo,
        settled_swing is not None,
        spectrum([held_actions(ticks[each]) for each in episodes], recording.contract.rate_hz),
    )


def _fit_swing(ticks: Ticks, driven: NDArray[np.bool_], gyro: fits.Gyro) -> fits.Swing | None:
    before_any_knock = motion.driven_pieces(ticks, driven, without_last_s=_KNOCK_TO_FALL_S)
    return fits.fit_swing(before_any_knock, gyro) or fits.fit_swing(
        motion.driven_pieces(ticks, driven), gyro
    )


def usual_delay_s(recording: Recording, sensor: str) -> float:
    """What the timestamps show of the time from a reading until its command has left."""
    ticks = recording.ticks
    delays_s = (ticks[f"{sensor}_age_s"] + ticks["latency_s"])[motion.is_driven(ticks)]
    return float(np.median(delays_s)) if len(delays_s) else math.nan
