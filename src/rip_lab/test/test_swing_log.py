import functools
import math
from datetime import datetime, timedelta

import numpy as np
import pytest

from rip_common.errors import RipError
from rip_lab.identification.swing_log import fit_log

FREQUENCY, VISCOUS, DRY = 7.3, 0.15, 0.3


@functools.cache
def swing(start_rad=2.4, seconds=14.0, frequency=FREQUENCY, viscous=VISCOUS, dry=DRY):
    """Angles from hanging at 200 Hz, released at rest."""
    angle, rate, angles, step = start_rad, 0.0, [], 0.0005
    for _ in range(round(seconds / step)):
        angles.append(angle)
        friction = viscous * rate + dry * math.tanh(rate / 0.005)
        rate -= step * (frequency**2 * math.sin(angle) + friction)
        angle += step * rate
    return np.array(angles[::10])


def clock(angle):
    return np.arange(len(angle)) / 200


def save(tmp_path, columns, spell="{:.6f}".format, delimiter=",", above="", newline="\n"):
    rows = [delimiter.join(map(spell, row)) for row in zip(*columns.values(), strict=True)]
    path = tmp_path / "log.csv"
    path.write_bytes((above + newline.join([delimiter.join(columns), *rows, ""])).encode())
    return path


def assert_true_values(fit, frequency=FREQUENCY, friction_within=0.1):
    values = {key: each.value for key, each in fit.estimates.items()}
    assert values["natural_frequency_rad_s"] == pytest.approx(frequency, rel=0.002)
    assert values["viscous_friction_per_s"] == pytest.approx(VISCOUS, rel=friction_within)
    assert values["dry_friction_rad_s2"] == pytest.approx(DRY, rel=2 * friction_within)


@pytest.mark.parametrize(
    "seen",
    [
        lambda angle: angle,
        lambda angle: angle - 2 * math.tau + 0.4,
        lambda angle: (angle + math.tau) % math.tau - math.pi,
        lambda angle: angle % math.tau,
        lambda angle: np.degrees(angle),
        lambda angle: np.degrees(angle) % 360,
        lambda angle: angle / math.tau,
        lambda angle: np.round(angle * 4096 / math.tau) * math.tau / 4096,
    ],
)
def test_any_zero_wrapping_or_unit_of_the_angle(tmp_path, seen):
    assert_true_values(fit_log(save(tmp_path, {"t": clock(swing()), "x": seen(swing())})))


@pytest.mark.parametrize(("per_second", "unit"), [(1, "s"), (1e3, "ms"), (1e6, "µs"), (1e9, "ns")])
def test_any_unit_of_time(tmp_path, per_second, unit):
    fit = fit_log(save(tmp_path, {"time": (clock(swing()) + 1.7e9) * per_second, "x": swing()}))
    assert fit.time_unit == unit
    assert_true_values(fit)


def test_dates_as_the_time(tmp_path):
    start = datetime(2024, 5, 1, 23, 59, 55)
    times = [(start + timedelta(seconds=s)).isoformat(" ", "milliseconds") for s in clock(swing())]
    assert_true_values(fit_log(save(tmp_path, {"when": times, "x": swing()}, spell=str)))


@pytest.mark.parametrize(("amplitude_deg", "unit"), [(3, "deg"), (3, "rad"), (40, "rad")])
def test_small_swings_without_a_stated_unit(tmp_path, amplitude_deg, unit):
    angle = swing(math.radians(amplitude_deg), dry=0.0)
    fit = fit_log(
        save(tmp_path, {"t": clock(angle), "x": np.degrees(angle) if unit == "deg" else angle})
    )
    assert fit.angle_unit == unit
    assert fit.estimates["natural_frequency_rad_s"].value == pytest.approx(FREQUENCY, rel=0.001)


def test_rests_hands_releases_gaps_and_spikes(tmp_path):
    random = np.random.default_rng(0)
    first, second = swing(), swing(-1.2, 9.0)
    shaken = 0.8 * np.sin(np.cumsum(0.02 + 0.01 * np.sin(np.arange(1200) / 170)))
    held = [np.linspace(0, 2.4, 300), np.full(400, 2.4)]
    caught = [np.linspace(first[-1], 0, 50), shaken, np.linspace(shaken[-1], -1.2, 200)]
    angle = np.concatenate([np.zeros(2000), *held, first, *caught, second])
    angle += random.normal(0, 0.002, len(angle))
    angle[random.integers(len(angle), size=8)] += 1.0
    kept = random.random(len(angle)) > 0.1
    kept[3500:3640] = kept[4400:4430] = False
    assert_true_values(fit_log(save(tmp_path, {"t": clock(angle)[kept], "x": angle[kept]})))


def test_video_rate(tmp_path):
    fit = fit_log(save(tmp_path, {"t": clock(swing())[::7], "x": swing()[::7]}))
    assert_true_values(fit, friction_within=0.2)


def test_heavy_damping(tmp_path):
    angle = swing(1.5, 6.0, viscous=1.0)
    fit = fit_log(save(tmp_path, {"t": clock(angle), "x": angle}))
    assert fit.estimates["natural_frequency_rad_s"].value == pytest.approx(FREQUENCY, rel=0.005)
    assert fit.estimates["viscous_friction_per_s"].value == pytest.approx(1.0, rel=0.1)


def test_as_a_spreadsheet_saves_it(tmp_path):
    cells = iter(range(10**6))
    path = save(
        tmp_path,
        {"Zeit (s)": clock(swing()), "Winkel (°)": np.degrees(swing())},
        spell=lambda value: f"{value:.4f}".replace(".", ",") if next(cells) % 41 else "",
        delimiter=";",
        above="\ufeffSwing 3, 1 May;\r\n;\r\n",
        newline="\r\n",
    )
    fit = fit_log(path)
    assert (fit.time_column, fit.angle_column) == ("Zeit (s)", "Winkel (°)")
    assert_true_values(fit)


def test_the_pole_is_found_among_unnamed_columns(tmp_path):
    angle = swing()
    columns = {
        "a": np.arange(len(angle)),
        "b": clock(angle),
        "c": 0.01 * np.sin(angle),
        "d": np.gradient(angle) * 200,
        "e": angle,
        "f": np.random.default_rng(0).normal(size=len(angle)),
    }
    fit = fit_log(save(tmp_path, columns))
    assert (fit.time_column, fit.angle_column) == ("b", "e")


def test_two_pendulums_are_named_and_can_be_chosen(tmp_path):
    path = save(tmp_path, {"t": clock(swing()), "left": swing(), "right": swing(frequency=9.0)})
    with pytest.raises(RipError, match=r"more than one column swings.*'left'.*--angle-column"):
        fit_log(path)
    assert_true_values(fit_log(path, angle_column="right"), frequency=9.0)
    with pytest.raises(RipError, match=r"no single column 'rihgt'. Choose from 'right'"):
        fit_log(path, angle_column="rihgt")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (lambda a: {"n": np.arange(len(a)), "x": a}, "which column is the time"),
        (lambda a: {"t": clock(a), "x": 0 * a}, "no free swing"),
        (lambda a: {"t": clock(a), "x": np.random.default_rng(0).normal(size=len(a))}, "no free"),
        (lambda a: {"t": clock(a), "x": a * 1024 / math.tau}, "--angle-column"),
        (lambda a: {"t": clock(a) / 86400, "x": a}, "--(time|angle)-column"),
        (lambda a: {"x": a}, "no rows of numbers"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, columns, message):
    with pytest.raises(RipError, match=message):
        fit_log(save(tmp_path, columns(swing()), spell=str))


def test_intervals_hold_the_truth(tmp_path):
    random, held = np.random.default_rng(1), []
    for _ in range(20):
        angle = swing(0.8) + random.normal(0, 0.01, len(swing(0.8)))
        fit = fit_log(save(tmp_path, {"t": clock(angle), "x": angle}))
        truths = zip(fit.estimates.values(), (FREQUENCY, VISCOUS, DRY), strict=True)
        held.append([each.low <= truth <= each.high for each, truth in truths])
    assert np.mean(held, axis=0).min() >= 0.8


def test_a_row_counter_is_not_taken_for_milliseconds(tmp_path):
    path = save(tmp_path, {"n": np.arange(len(swing())), "angle": swing()})
    with pytest.raises(RipError, match="counts rows"):
        fit_log(path, time_column="n")


def test_the_height_of_a_tracked_tip_is_not_taken_for_the_angle(tmp_path):
    angle = swing(0.9)
    path = save(tmp_path, {"t": clock(angle), "x": 30 * np.sin(angle), "y": -0.3 * np.cos(angle)})
    with pytest.raises(RipError, match="position, not an angle"):
        fit_log(path)
