"""One self-contained HTML page of findings, tables and zoomable plots.

Every string is shown as text, so it is safe to pass on names and notes from users.
"""

import base64
import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import jinja2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from plotly.offline import get_plotlyjs

from rip_common.files import write_atomically

NO_FINDINGS = "Nothing looks wrong."
MAX_POINTS = 32_000
_COLOURS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#64748b")
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"mode": "lines", "line": {"width": 1.4}},
    "dashed": {"mode": "lines", "line": {"width": 1.4, "dash": "dash"}},
    "steps": {"mode": "lines", "line": {"width": 2, "shape": "hv"}},
    "dots": {"mode": "markers"},
    "bars": {"type": "bar", "opacity": 0.75},
}


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: str
    next_step: str


@dataclass(frozen=True)
class Findings:
    title: str
    findings: Sequence[Finding]
    caption: str = ""


@dataclass(frozen=True)
class Verdict:
    """The page's answer, in its largest type."""

    text: str
    detail: str = ""
    tone: Literal["good", "bad", "neutral"] = "neutral"


@dataclass(frozen=True)
class Tiles:
    """Headline figures in large type: label, then value."""

    figures: dict[str, str]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Listing:
    """Preformatted text, folded away under its title."""

    title: str
    text: str


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike  # NaN breaks a line
    style: Literal["line", "dashed", "steps", "dots", "bars"] = "line"
    band: tuple[ArrayLike, ArrayLike] | None = None  # low and high, shaded
    group: str = ""  # series of one group, by default of one name, share a colour on every plot


@dataclass(frozen=True)
class Plot:
    """Wide plots with the same `x_label` zoom together."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    note: str = ""
    wide: bool = True  # otherwise two stand side by side
    log_x: bool = False
    log_y: bool = False
    y_names: Sequence[str] = ()  # words in place of the y values 0, 1, 2...
    caption: str = ""  # under the plot: what good looks like


@dataclass(frozen=True)
class HeatMap:
    title: str
    x_label: str
    y_label: str
    x: ArrayLike
    y: ArrayLike
    percent: ArrayLike  # one row per y; 100 is good
    note: str = ""
    wide: bool = False
    value_label: str = ""  # what the percentage is of
    caption: str = ""
    group: str = ""  # of series, whose colour it takes


Block = Verdict | Findings | Tiles | Table | Listing | Plot | HeatMap


def write_page(path: Path, title: str, subtitle: str, blocks: Sequence[Block]) -> None:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.globals["no_findings"] = NO_FINDINGS
    figure = partial(_figure, colours=_colours(blocks))
    environment.filters.update(kind=lambda block: type(block).__name__, figure=figure)
    template = environment.from_string((files("rip_lab") / "page.html").read_text("utf-8"))
    text = template.render(title=title, subtitle=subtitle, blocks=blocks, plotly=get_plotlyjs())
    write_atomically(path, text.encode(errors="replace"))


def keep_extremes(values: NDArray[Any], max_points: int = MAX_POINTS) -> NDArray[np.intp]:
    """Indices of each bin's lowest value, its highest and a NaN: no spike or break is lost."""
    if len(values) <= max_points:
        return np.arange(len(values))
    length = -(-len(values) // (max_points // 3 - 1))
    bins = np.pad(values, (0, -len(values) % length), "edge").reshape(-1, length)
    missing = np.isnan(bins)
    starts = np.arange(0, len(values), length)
    kept = [
        starts + np.where(missing, np.inf, bins).argmin(axis=1),
        starts + np.where(missing, -np.inf, bins).argmax(axis=1),
        (starts + missing.argmax(axis=1))[missing.any(axis=1)],
    ]
    return np.asarray(np.unique(np.concatenate([[0, len(values) - 1], *kept])), np.intp)


def broken_line(
    x: NDArray[Any], y: NDArray[Any], breaks: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The points, thinned, with a NaN between each two for which `breaks` is true."""
    after = np.flatnonzero(breaks) + 1
    x, y = np.insert(x, after, x[after - 1]), np.insert(y.astype(float), after, np.nan)
    kept = keep_extremes(y)
    return x[kept], y[kept]


def _colours(blocks: Sequence[Block]) -> dict[str, str]:
    """By group: the first colour that no group which shares a plot with it has."""
    plots = [[_group(each) for each in block.series] for block in blocks if isinstance(block, Plot)]
    colours: dict[str, str] = {}
    for group in dict.fromkeys(chain.from_iterable(plots)):
        taken = [colours.get(other) for plot in plots if group in plot for other in set(plot)]
        colours[group] = min(_COLOURS, key=taken.count)
    return colours


def _group(series: Series) -> str:
    return series.group or series.name


def _figure(block: Plot | HeatMap, colours: dict[str, str]) -> dict[str, Any]:
    data, layout = _plot(block, colours) if isinstance(block, Plot) else _heat_map(block, colours)
    layout["margin"] = {"l": 84, "r": 36, "t": 28, "b": 44}
    layout["modebar"] = {"orientation": "v", "bgcolor": "#fff"}  # in the right margin
    layout["font"] = {"family": "system-ui, sans-serif", "color": "#475569"}
    return {"data": data, "layout": layout}


def _plot(plot: Plot, colours: dict[str, str]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    y_axis = _axis(plot.y_label, plot.log_y)
    if names := [_plain(name) for name in plot.y_names]:
        y_axis.update(tickvals=[*range(len(names))], ticktext=names, range=[-0.4, len(names) - 0.6])
    if plot.log_y and plot.series and plot.series[0].style == "bars":
        y_axis["autorangeoptions"] = {"include": 0.5}  # so that a count of one shows
    return [trace for each in plot.series for trace in _traces(each, colours[_group(each)])], {
        "xaxis": _axis(plot.x_label, plot.log_x),
        "yaxis": y_axis,
        "showlegend": len(plot.series) > 1,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "barmode": "overlay",
    }


def _heat_map(
    grid: HeatMap, colours: dict[str, str]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    x, y, z = (np.asarray(values, float).tolist() for values in (grid.x, grid.y, grid.percent))
    full = colours.get(grid.group, _COLOURS[0])
    scale = {"zmin": 0, "zmax": 100, "colorscale": [[0, "#f8fafc"], [1, full]]}
    bar = {"ticksuffix": " %", "title": {"text": _plain(grid.value_label), "side": "right"}}
    hover = "%{x}, %{y}: %{z:.0f} %<extra></extra>"
    trace = {"type": "heatmap", "x": x, "y": y, "z": z, "colorbar": bar, "hovertemplate": hover}
    return [trace | scale], {"xaxis": _axis(grid.x_label), "yaxis": _axis(grid.y_label)}


def _axis(label: str, logarithmic: bool = False) -> dict[str, Any]:
    scale = {"type": "log", "minorloglabels": "none"} if logarithmic else {"type": "linear"}
    colours = {"gridcolor": "#eef2f7", "zerolinecolor": "#cbd5e1"}
    return {"title": {"text": _plain(label)}, "exponentformat": "power", **scale, **colours}


def _traces(series: Series, colour: str) -> Iterator[dict[str, Any]]:
    kept = keep_extremes(np.asarray(series.y))
    x, y = np.asarray(series.x)[kept], np.asarray(series.y)[kept]
    if series.band:
        low, high = (np.asarray(edge)[kept] for edge in series.band)
        outline = {"x": _packed(np.r_[x, x[::-1]]), "y": _packed(np.r_[low, high[::-1]])}
        shade = {"mode": "none", "fill": "toself", "fillcolor": colour + "26"}
        yield {**outline, **shade, "showlegend": False, "hoverinfo": "skip"}
    points: dict[str, Any] = {"x": _packed(x), "y": _packed(y), "marker": {"color": colour}}
    if series.style == "bars" and len(x) > 1:  # by itself, Plotly makes all as thin as the thinnest
        points["width"] = _packed(0.95 * np.gradient(x))
    yield {"name": _plain(series.name), **points, **_STYLES[series.style]}


def _packed(values: NDArray[Any]) -> dict[str, str]:
    return {"dtype": "f4", "bdata": base64.b64encode(values.astype("<f4").tobytes()).decode()}


def _plain(text: str) -> str:
    """Plotly reads tags in its labels, links among them."""
    return html.escape(text, quote=False)
