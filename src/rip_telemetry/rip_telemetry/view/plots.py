"""The rolling plots."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from nicegui import ui
from numpy.typing import NDArray

from rip_common.signals import State
from rip_common.tick import Ticks
from rip_telemetry.view.feed import WINDOW_S

_BIN_S = 0.04
_GAP_S = 0.25
_WRAP_MARGIN = 2.0
_LEAST_AXIS_SPAN = 1  # in the shown unit
_LEAST_CHANGE = 0.005  # of the axis: about half a pixel
_DEGREES = math.degrees(1)
_GREY, _RULE = "#667085", "#e9ecf2"

Points = list[tuple[float, float | None]]


@dataclass(frozen=True)
class PlottedSignal:
    title: str
    field: str
    scale: float
    unit: str
    colour: str  # tilt and arm match their links in the scene
    period: float = math.inf  # in the shown unit, if the value wraps


TILT = PlottedSignal("Tilt", "pole_rad", _DEGREES, "°", "#ee7412", period=360)
ARM = PlottedSignal("Arm", "arm_rad", _DEGREES, "°", "#2e78de")
COMMAND = PlottedSignal("Command", "command_rad_s", 1, " rad/s", "#7c56d9")


def whole_turns(ticks: Ticks) -> int:
    """What is taken off the arm's angle, so that it reads as its target does: within ±180°."""
    last = ticks[-1]
    has_target = last["state"] == State.BALANCING and last["arm_target_rad"]
    return round(float(last["arm_target_rad" if has_target else "arm_rad"]) / math.tau)


def shown_values(ticks: Ticks, signal: PlottedSignal) -> NDArray[np.float64]:
    offset = math.tau * whole_turns(ticks) if signal is ARM else 0.0
    values: NDArray[np.float64] = (ticks[signal.field].astype(float) - offset) * signal.scale
    # Noise would flick a hanging pole between -180° and 180°.
    return np.where(values < _WRAP_MARGIN - signal.period / 2, values + signal.period, values)


def trace(ticks: Ticks, signal: PlottedSignal, age_s: float = 0.0) -> Points:
    """Points of seconds from now and value; None breaks the line at a gap or a wrap."""
    times_s, values = ticks["time_s"], shown_values(ticks, signal)
    # Each bin keeps its largest value, so spikes survive. Bins are fixed in time, so that the
    # line scrolls without shimmering.
    bins = times_s // _BIN_S
    peaks = np.lexsort((np.abs(values), bins))[np.diff(bins, append=math.inf) > 0]
    times_s, values = (times_s[peaks] - times_s[-1] - age_s).round(3), values[peaks].round(2)
    broken = (np.diff(times_s) > _GAP_S) | (np.abs(np.diff(values)) > signal.period / 2)
    points: Points = [*zip(times_s.tolist(), values.tolist(), strict=True)]
    for index in np.flatnonzero(broken)[::-1]:
        points.insert(index + 1, (points[index][0], None))
    return points


def look_alike(drawn: Points, new: Points, signal: PlottedSignal) -> bool:
    """Whether drawing the new line would leave the picture as it is, as when a flat one scrolls."""
    if not (drawn and new):
        return drawn == new
    first, second = (np.array(points, dtype=float).T for points in (drawn, new))  # None is NaN
    if np.abs(first[0, [0, -1]] - second[0, [0, -1]]).max() > 2 * _BIN_S:
        return False
    on_axis = np.append(first[1], [] if signal is ARM else [0])
    span = max(np.nanmax(on_axis) - np.nanmin(on_axis), _LEAST_AXIS_SPAN)
    times_s = np.append(first[0], second[0])
    old, now = (np.interp(times_s, line[0], line[1]) for line in (first, second))
    return np.allclose(old, now, rtol=0, atol=_LEAST_CHANGE * span, equal_nan=True)


class RollingPlot:
    def __init__(self, signal: PlottedSignal) -> None:
        self._signal = signal
        self.remark = ""
        self._drawn: Points = []
        with ui.element("section").classes("card plot"):
            with ui.element("div").classes("heading"):
                ui.label(signal.title)
                self._note = ui.label().classes("caption note")
                self._reading = ui.label("–").classes("reading").style(f"color: {signal.colour}")
                self._reading.props(f'data-testid="{signal.title.lower()}"')
            self._chart = ui.echart(_chart_options(signal))

    def show(self, ticks: Ticks, stale_s: float) -> None:
        signal = self._signal
        reading, turns = "–", 0
        if len(ticks) and not stale_s:
            value = round(float(shown_values(ticks[-1:], signal)[0]), 1) + 0.0  # no "-0.0"
            reading = f"{value:.1f}{signal.unit}"
            turns = whole_turns(ticks) if signal is ARM else 0
        self._reading.text = reading
        self._note.text = f"{turns:+d} turn{'s' * (abs(turns) > 1)}" if turns else self.remark
        points = trace(ticks, signal, stale_s) if len(ticks) and stale_s < WINDOW_S else []
        if not look_alike(self._drawn, points, signal):
            self._drawn = self._chart.options["series"][0]["data"] = points


def _chart_options(signal: PlottedSignal) -> dict[str, Any]:
    axis = {
        "type": "value",
        "axisLine": {"show": False},
        "axisTick": {"show": False},
        "splitLine": {"lineStyle": {"color": _RULE}},
    }
    labels = {"color": _GREY, "fontSize": 11}
    return {
        "animation": False,
        "grid": {"left": 44, "right": 14, "top": 8, "bottom": 26},
        "xAxis": {
            **axis,
            "min": -WINDOW_S,
            "max": 0,
            "axisLabel": {**labels, "margin": 12, ":formatter": "s => s ? `${s} s` : 'now'"},
        },
        "yAxis": {
            **axis,
            "scale": signal is ARM,
            "splitNumber": 2,
            "minInterval": _LEAST_AXIS_SPAN,
            "axisLabel": labels,
        },
        "series": [
            {
                "type": "line",
                "silent": True,
                "symbol": "none",
                "lineStyle": {"color": signal.colour, "width": 2, "join": "round"},
            }
        ],
    }
