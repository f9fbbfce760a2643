"""What a fit of the whole rig tells its user: words, JSON, a page, and models for simulators."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rip_common.estimation.clock import Floats
from rip_common.files import write_atomically
from rip_common.identified import SWING_KEYS
from rip_common.rig import Rig
from rip_common.timing import TICK_S
from rip_common.urdf_writer import to_urdf
from rip_lab import page
from rip_lab.identification import state_space, summary
from rip_lab.identification.forecast import Comparison
from rip_lab.identification.gains import Gains, advise_gains
from rip_lab.identification.isaac_lab import isaac_lab_config
from rip_lab.identification.rig_fit import RigFit
from rip_lab.twin.randomisation import RANGE_DESCRIPTIONS
from rip_lab.twin.ranges import ranges_for
from rip_sim.mjcf import to_mjcf

REPORT, URDF, MJCF = "report.html", "model.urdf", "model.xml"
RANGES, ISAAC_LAB = "ranges.json", "isaac_lab.json"
_RANGES_VERSION = 1
_CONTEXT_DESCRIPTIONS = {
    "servo": "the servo's model, as its datasheet and our estimates give it",
    "speed_cap_rad_s": "the rig file's cap on the arm's speed, in rad/s",
    "nominal_lag_s": "the servo's lag that the ranges are centred on, in s",
    "holds_arm": "whether training rewards keeping the arm at a target",
    "varied_tasks": "whether starts, pushes and targets grow with what the rig can recover from",
}
_LEVEL_RAD = math.radians(0.3)


@dataclass(frozen=True)
class Results:
    fit: RigFit
    unmeasured: Rig
    source_warnings: tuple[str, ...] = ()  # about where the ticks came from and where values went

    @cached_property
    def rig(self) -> Rig:
        return self.unmeasured.model_copy(update={"identified": self.fit.identified})

    @cached_property
    def gains(self) -> Gains | None:
        return advise_gains(self.rig)

    @property
    def warnings(self) -> list[str]:
        """For the terminal, the JSON and the page alike."""
        estimates = self.fit.identified.estimates
        unsettled = [summary.label(key) for key, each in estimates.items() if not each.settled]
        if not self.fit.physics.is_good:
            own = [
                "The model explains too little of the motion that it never saw, so no value is "
                "settled and none will be used. Probe the rig with rip identify --rig FILE."
            ]
        elif unsettled:
            own = [f"Not settled by this data, and so not used: {', '.join(unsettled)}."]
        else:
            own = []
        return [*self.source_warnings, *own]

    def as_json(self) -> dict[str, Any]:
        fit, identified, best = self.fit, self.fit.identified, self.fit.forecast
        residual = fit.with_residual and {
            "kept": identified.residual is not None,
            "error_without_rad": fit.physics.error_rad,
            "error_with_rad": fit.with_residual.error_rad,
        }
        gains, tilt = self.gains, fit.base_tilt_rad
        return summary.as_json(identified.estimates) | {
            "hand": fit.handedness,
            "held_out": {
                "seconds": self._held_out_s,
                "arm_error_rad": best.arm.error_rad,
                "pole_error_rad": best.pole.error_rad,
                "arm_explained": best.arm.explained,
                "pole_explained": best.pole.explained,
            },
            "residual": residual,
            "measured_gains": {"p": identified.velocity_p_gain, "i": identified.velocity_i_gain},
            "advised_gains": gains and {"p": gains.p, "i": gains.i, "lag": gains.lag_s},
            "base_tilt": tilt.value if tilt and tilt.settled else None,
            "linear_model": state_space.as_json(self.rig),
            "warnings": self.warnings,
        }

    def as_text(self) -> str:
        notes = (f"{title}: {text}" for title, text in self._notes().items())
        values, model = (
            summary.as_text(self.fit.identified.estimates),
            state_space.as_text(self.rig),
        )
        return "\n".join([values, "", model, "", *notes])

    def write(self, folder: Path) -> None:
        estimates, best = self.fit.identified.estimates, self.fit.forecast
        rest = "hanging" if self.fit.segments.hanging else "upright"
        half_turns = np.round(best.pole.measured_rad.mean(axis=0) / np.pi)
        blocks: list[page.Block] = [
            self._verdict(),
            page.Table("Warnings", ("",), [(warning,) for warning in self.warnings or ["None."]]),
            page.Table("Measured values", summary.HEADER, summary.as_rows(estimates)),
            page.Table("What follows", ("", ""), list(self._notes().items())),
            self._plot(f"Pole, from {rest}", best.pole, np.pi * half_turns),
            self._plot("Arm", best.arm, 0.0),
            self._error_plot(),
            *state_space.as_tables(self.rig),
        ]
        page.write_page(folder / REPORT, f"Identification of {self.rig.name}", "", blocks)
        for name, text in self._models().items():
            write_atomically(folder / name, text.encode())

    @property
    def _held_out_s(self) -> float:
        return round(self.fit.physics.arm.measured_rad.size * TICK_S, 3)

    def _verdict(self) -> page.Verdict:
        best = self.fit.forecast
        detail = f"It explains {100 * best.pole.explained:.1f} % of the pole's held-out motion."
        if not self.fit.physics.is_good:
            return page.Verdict("The model does not fit this motion", detail, "bad")
        if set(SWING_KEYS) <= self.fit.identified.settled_values.keys():
            return page.Verdict("The model fits this motion", detail, "good")
        return page.Verdict("The motion gives only rough values", detail)

    def _notes(self) -> dict[str, str]:
        fit, identified, best = self.fit, self.fit.identified, self.fit.forecast
        notes = {
            "Score": f"On {self._held_out_s:g} s that the fit never saw, the model is off by "
            f"{np.degrees(best.pole.error_rad):.2f}° at the pole and "
            f"{np.degrees(best.arm.error_rad):.2f}° at the arm (RMS), which explains "
            f"{100 * best.pole.explained:.2f} % and "
            f"{100 * best.arm.explained:.2f} % of the motion."
        }
        if (tilt := fit.base_tilt_rad) and tilt.settled and tilt.low > _LEVEL_RAD:
            notes["Base"] = f"{math.degrees(tilt.value):.1f}° off level, which the fit allows for."
        if fit.dropped:
            notes["Left out"] = (
                f"{fit.dropped * fit.segments.ticks * TICK_S:g} s that fit far worse than the "
                "rest, as when the pole is touched."
            )
        if fit.with_residual:
            share = fit.with_residual.error_rad / fit.physics.error_rad
            verdict = "Kept" if identified.residual else "Rejected"
            notes["Residual network"] = f"{verdict}; it leaves {100 * share:.0f} % of the error."
        measured = (identified.velocity_p_gain, identified.velocity_i_gain)
        if not self.gains:
            notes["Gains"] = "No advice: this data does not settle the pole and the servo's loop."
        elif (self.gains.p, self.gains.i) == measured:
            notes["Gains"] = "P {} and I {} suit this load.".format(*measured)
        else:
            notes["Gains"] = (
                "Measured at P {} and I {}. ".format(*measured)
                + f"For this load, motor.velocity_p_gain: {self.gains.p} and velocity_i_gain: "
                f"{self.gains.i} should give {1000 * self.gains.lag_s:.0f} ms of lag without "
                "ringing. If you set them, identify again."
            )
        return notes

    def _models(self) -> dict[str, str]:
        """By file name. The ranges are those that rip train would draw from."""
        ranges = ranges_for(self.rig)
        training = ranges.as_object()
        del training["mechanics"]  # the URDF holds it
        with_intervals = {
            "version": _RANGES_VERSION,
            "urdf": URDF,
            "measured": summary.as_json(self.fit.identified.estimates),
            "ranges": training,
            "descriptions": _CONTEXT_DESCRIPTIONS | RANGE_DESCRIPTIONS,
        }
        return {
            URDF: to_urdf(self.rig.mechanics()),
            MJCF: to_mjcf(self.rig),
            RANGES: _rounded_json(with_intervals),
            ISAAC_LAB: _rounded_json(isaac_lab_config(self.rig, ranges)),
        }

    def _series(self, name: str, angles_rad: Floats, *, dashed: bool = False) -> page.Series:
        segments = self.fit.segments
        offsets_s = TICK_S * np.arange(segments.ticks + 1)
        time_s = segments.start_s[segments.held_out, None] + offsets_s
        broken = np.pad(np.degrees(angles_rad.T), ((0, 0), (0, 1)), constant_values=np.nan)
        return page.Series(name, time_s.ravel(), broken.ravel(), "dashed" if dashed else "line")

    def _plot(self, title: str, joint: Comparison, zero_rad: Floats | float) -> page.Plot:
        series = [
            self._series("measured", joint.measured_rad - zero_rad),
            self._series("model", joint.forecast_rad - zero_rad, dashed=True),
        ]
        note = "The fit never saw this part. Between restarts the model has only the goals."
        caption = "In a good fit the two lines lie on each other."
        return page.Plot(title, "seconds", "degrees", series, note, caption=caption)

    def _error_plot(self) -> page.Plot:
        forecasts = {"": self.fit.physics, ", with the network": self.fit.with_residual}
        series = [
            self._series(name + suffix, joint.forecast_rad - joint.measured_rad)
            for suffix, each in forecasts.items()
            if each
            for name, joint in (("pole", each.pole), ("arm", each.arm))
        ]
        caption = "In a good fit these are a small share of the motion above, and have no trend."
        return page.Plot("Model less measurement", "seconds", "degrees", series, caption=caption)


def _rounded_json(content: dict[str, Any]) -> str:
    rounded = json.loads(json.dumps(content), parse_float=lambda text: float(f"{float(text):.6g}"))
    return json.dumps(rounded, indent=2) + "\n"
