"""Swings up the mock rig through the real drivers, and draws it as the README's animated SVG."""

import argparse
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.signals import State
from rip_common.urdf_tree import Array
from rip_control.requests import Requests
from rip_control.stepping import run_for
from rip_policy.model import load_policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import World

_FRAME_S = 0.02  # the browser interpolates between frames
_SWING_UP_S, _PUSH_S, _END_S = 0.6, 3.6, 6.0
_PUSH_RAD_S, _PUSH_SHOWN_S = 1.6, 0.6
_TRAIL_FRAMES = 20

_WIDTH, _HEIGHT, _STAGE_WIDTH = 800, 340, 420
_HUB = np.array([210, 158])  # the top of the servo
_PIXELS_PER_M, _ELEVATION_RAD, _ARM_FROM_VIEWER_RAD = 400, math.radians(14), math.radians(-35)
_PLOT_LEFT, _PLOT_RIGHT, _PLOT_HEIGHT = 474, 776, 96
# As on the live page.
_INK, _GREY, _RULE, _STAGE = "#182033", "#667085", "#dfe3eb", "#e6ebf3"
_ORANGE, _BLUE, _METAL = "#ee7412", "#2e78de", "#b4bbc9"
_TONES = {State.WAITING: "#b86a00", State.SWINGING_UP: _BLUE, State.BALANCING: "#12894f"}


@dataclass(frozen=True)
class Footage:
    """The simulator's own angles, once a frame."""

    time_s: Array
    arm_rad: Array
    pole_rad: Array
    states: list[State]


def film(rig: Rig) -> Footage:
    world, policy = World(), load_policy(SHIPPED_POLICY, rig=rig)
    times_s, angles_rad, states = np.arange(0, _END_S + _FRAME_S / 2, _FRAME_S), [], []
    with open_loop(LockstepHost(world), on_lockstep_ports(rig), policy, policy.contract) as loop:
        run_for(loop, 0.1)
        started_s = world.time_s
        for time_s in times_s:
            run_for(loop, started_s + time_s - world.time_s)
            if math.isclose(time_s, _SWING_UP_S):
                Requests(loop.controller, loop.servo, rig, use_mock_hardware=True).swing_up()
            if math.isclose(time_s, _PUSH_S):
                world.push(_PUSH_RAD_S)
            angles_rad.append((world.plant.arm_rad, world.plant.pole_rad))
            states.append(loop.controller.state)
    arm_rad, pole_rad = np.unwrap(np.transpose(angles_rad))
    upright_rad = math.tau * round(pole_rad[-1] / math.tau)
    return Footage(times_s, arm_rad - arm_rad[0], pole_rad - upright_rad, states)


def _tag(name: str, *children: str, **attributes: object) -> str:
    text = "".join(f' {k.replace("_", "-")}="{escape(str(v))}"' for k, v in attributes.items())
    return f"<{name}{text}>{''.join(children)}</{name}>\n"


def _animated(name: str, attribute: str, values: list[str], *children: str, **fixed: object) -> str:
    """With a value for each frame. A viewer that cannot animate shows the last."""
    timing = {"dur": f"{_END_S}s", "repeatCount": "indefinite"}
    change = _tag("animate", attributeName=attribute, values=";".join(values), **timing)
    return _tag(name, change, *children, **{attribute: values[-1]}, **fixed)


def _during(frames: Iterable[object], *children: str) -> str:
    return _animated("g", "opacity", ["1" if is_on else "0" for is_on in frames], *children)


def _path(points: Iterable[Array]) -> str:
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _rod(start: Array, end: Array, colour: str, width: float) -> str:
    paths = [_path(ends) for ends in zip(start, end, strict=True)]
    return _animated("path", "d", paths, stroke=colour, stroke_width=width)


def _stage(footage: Footage, mechanics: Mechanics) -> Iterable[str]:
    """Seen from a little above. A positive arm angle is clockwise."""
    up, down = math.cos(_ELEVATION_RAD), math.sin(_ELEVATION_RAD)
    to_pixels = _PIXELS_PER_M * np.array([[0, down], [1, 0], [0, -up]])  # X is toward the viewer
    heading_rad = footage.arm_rad[-1] - footage.arm_rad + _ARM_FROM_VIEWER_RAD
    cos, sin, lean = np.cos(heading_rad), np.sin(heading_rad), np.sin(footage.pole_rad)
    arm_m = mechanics.arm_length_m * np.column_stack([cos, sin, 0 * cos])
    pole_m = mechanics.pole_length_m * np.column_stack(
        [sin * lean, -cos * lean, np.cos(footage.pole_rad)]
    )
    hinge = _HUB + arm_m @ to_pixels
    tip = hinge + pole_m @ to_pixels

    x, y = _HUB
    floor = y + 1.18 * mechanics.pole_length_m * _PIXELS_PER_M * up
    for radius in (110, 75):
        yield _tag("ellipse", cx=x, cy=floor, rx=radius, ry=radius * down, stroke="#cfd6e3")
    for rise, colour in ((0, "#394152"), (5, "#4a5466")):
        yield _tag("ellipse", cx=x, cy=floor - rise, rx=38, ry=38 * down, fill=colour)

    travel = np.cumsum(np.linalg.norm(np.diff(tip, axis=0, prepend=tip[:1]), axis=1))
    tails = np.append(np.zeros(_TRAIL_FRAMES), travel[:-_TRAIL_FRAMES])
    dashes = [f"0 {a:.0f} {b - a:.0f} 9999" for a, b in zip(tails, travel, strict=True)]
    style = {"stroke": _ORANGE, "stroke_width": 3, "opacity": 0.3, "stroke_linecap": "butt"}
    yield _animated("path", "stroke-dasharray", dashes, d=_path(tip), **style)

    stand = _tag("path", d=f"M{x},{y + 12}V{floor - 9:.0f}", stroke=_METAL, stroke_width=11)
    stand += _tag("rect", x=x - 10, y=y + 5, width=20, height=18, rx=3, fill=_INK)
    stand += _tag("rect", x=x - 7, y=y - 5, width=14, height=10, rx=3, fill=_BLUE)
    yield stand
    yield _rod(np.broadcast_to(_HUB, hinge.shape), hinge, _BLUE, 6)
    yield _rod(hinge, tip, _ORANGE, 5)
    yield _rod(tip, tip, _ORANGE, 10)
    yield _rod(hinge, hinge, _GREY, 10)
    yield _during(cos < 0, stand)  # again, in front, while the arm points away

    is_pushed = (footage.time_s >= _PUSH_S) & (footage.time_s < _PUSH_S + _PUSH_SHOWN_S)
    yield _during(is_pushed, _tag("text", "A push", x=20, y=54, fill=_INK, font_size=15))
    for state, tone in _TONES.items():
        title = state.label.capitalize()
        label = _tag("text", title, x=20, y=34, fill=tone, font_size=19, font_weight="bold")
        yield _during((each is state for each in footage.states), label)


def _plot(title: str, xs: Array, angle_rad: Array, colour: str, top: int) -> Iterable[str]:
    turns = angle_rad / math.tau
    low, high = math.floor(4 * turns.min() + 0.2), math.ceil(4 * turns.max() - 0.2)  # in quarters
    yield _tag("text", title, x=_STAGE_WIDTH + 18, y=top - 16, fill=_INK, font_size=14)
    step = _PLOT_HEIGHT / max(high - low, 1)
    for quarter in range(low, high + 1):
        y = top + step * (high - quarter)
        yield _tag("path", d=f"M{_PLOT_LEFT},{y:.1f}H{_PLOT_RIGHT}", stroke=_RULE)
        label = f"{90 * quarter}°"
        yield _tag("text", label, x=_PLOT_LEFT - 8, y=f"{y + 4:.1f}", fill=_GREY, text_anchor="end")
    line = np.column_stack([xs, top + step * (high - 4 * turns)])
    yield _tag("path", d=_path(line), stroke=colour, stroke_width=2.5, clip_path="url(#past)")


def draw(footage: Footage, mechanics: Mechanics) -> str:
    caught_s = footage.time_s[footage.states.index(State.BALANCING)] - _SWING_UP_S
    now = np.interp(footage.time_s, [0, _END_S], [_PLOT_LEFT, _PLOT_RIGHT])
    past = _animated("rect", "width", [f"{x:.1f}" for x in now], height=_HEIGHT)
    parts = [
        _tag("title", f"A simulated pendulum swings up in {caught_s:.1f} s, and is then pushed"),
        _tag("clipPath", past, id="past"),
        _tag("clipPath", _tag("rect", width=_WIDTH, height=_HEIGHT, rx=14), id="card"),
        _tag("rect", width=_WIDTH, height=_HEIGHT, rx=14, fill="white"),
        _tag("rect", width=_STAGE_WIDTH, height=_HEIGHT, fill=_STAGE, clip_path="url(#card)"),
        _tag("rect", x=0.5, y=0.5, width=_WIDTH - 1, height=_HEIGHT - 1, rx=14, stroke=_RULE),
        *_stage(footage, mechanics),
        _tag("text", "Simulated rig", x=400, y=34, fill=_GREY, font_size=15, text_anchor="end"),
        *_plot("Pole, from upright", now, footage.pole_rad, _ORANGE, 50),
        *_plot("Arm", now, footage.arm_rad, _BLUE, 202),
    ]
    for second in range(round(_END_S) + 1):
        x = f"{np.interp(second, footage.time_s, now):.0f}"
        parts.append(_tag("text", f"{second} s", x=x, y=322, fill=_GREY, text_anchor="middle"))
    return _tag(
        "svg",
        *parts,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        width=_WIDTH,
        fill="none",
        stroke_linecap="round",
        stroke_linejoin="round",
        font_family="Helvetica, Arial, sans-serif",
        font_size=12,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[1] / "docs" / "images" / "swing-up.svg"
    parser.add_argument("out", type=Path, nargs="?", default=default)
    out, rig = parser.parse_args().out, Rig()
    footage = film(rig)
    if set(footage.states[round(_PUSH_S / _FRAME_S) :]) != {State.BALANCING}:
        sys.exit("The pole was not up in time, or fell, so nothing was written.")
    out.write_text(draw(footage, rig.mechanics()), encoding="utf-8")
    print(f"Wrote {out}, {out.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
