"""The resampler and the regression on the pole's equation, against an integrated pendulum."""

import functools
import math

import numpy as np
import pytest
from scipy import ndimage
from scipy.integrate import cumulative_trapezoid, solve_ivp
from scipy.optimize import least_squares

from rip_common.estimation import numerics
from rip_common.estimation.clock import clock_rate, sample_times_s
from rip_common.estimation.pole_equation import fit_pole_equation
from rip_common.estimation.regression import regress
from rip_common.estimation.resampling import resample
from rip_common.tick import tick_dtype

WAVES = ((0.2, 3.1), (0.03, 11.3), (0.01, 17.0))


def arm(time_s, order=0):
    return sum(size * w**order * np.sin(w * time_s + order * math.pi / 2) for size, w in WAVES)


@functools.cache
def pendulum():
    def change(time_s, state):
        sin, cos = math.sin(state[0]), math.cos(state[0])
        pull = (64 + cos * arm(time_s, 1) ** 2) * sin - 0.2 * state[1]
        return state[1], pull - 0.8 * cos * arm(time_s, 2)

    return solve_ivp(change, (0, 9), (math.pi, 0), rtol=1e-8, dense_output=True).sol


def recorded(rate=1.0, delay_s=0.0, bunch_s=1e-6):
    ticks = np.zeros(4000, tick_dtype(0))
    ticks["device_time_s"] = 0.002 * np.arange(len(ticks))
    taken_s = 0.1 + ticks["device_time_s"] / rate
    ticks["time_s"] = np.ceil(taken_s / bunch_s) * bunch_s
    angle, ticks["pole_rate_rad_s"] = pendulum()(taken_s - delay_s)
    ticks["pole_rad"] = (angle + 0.02 + math.pi) % math.tau - math.pi
    ticks["arm_rad"] = np.round(arm(ticks["time_s"]) * 652) / 652
    return ticks, taken_s


@pytest.mark.parametrize("rate", [0.98, 0.995, 1.0, 1.02])
def test_a_clock_that_is_off_is_no_delay(rate):
    ticks, taken_s = recorded(rate, delay_s=0.011, bunch_s=0.0037)
    stamps = ticks["time_s"], ticks["device_time_s"]
    assert clock_rate(*stamps) == pytest.approx(rate, abs=1e-4)
    assert sample_times_s(*stamps) == pytest.approx(taken_s, abs=3e-4)
    found = fit_pole_equation(resample(ticks), 0.2, delays_s=(-0.02, 0.06), friction=True)
    assert found.delay_s == pytest.approx(0.011, abs=5e-4)
    assert found.natural_frequency_rad_s == pytest.approx(8, rel=0.003)
    assert found.coupling == pytest.approx(0.8, rel=0.01)
    assert found.viscous_friction_per_s == pytest.approx(0.2, abs=0.05)
    assert found.zero_rad == pytest.approx(0.02, abs=0.002)


def test_a_clock_that_starts_again_or_stands_still_leaves_the_arrivals():
    ticks, taken_s = recorded(0.99)
    ticks["device_time_s"][2500:] -= 5
    assert sample_times_s(ticks["time_s"], ticks["device_time_s"]) == pytest.approx(taken_s)
    assert clock_rate(ticks["time_s"], np.zeros(len(ticks))) is None


@pytest.mark.parametrize("noisier", ["pole", "arm"])
def test_gaps_are_marked_and_left_out(noisier):
    ticks, _ = recorded()
    ticks = np.delete(ticks, np.r_[500:510, 1000:1075, 3000:3200])
    first, second = resample(ticks)
    assert (~first.measured).sum() == pytest.approx(75, abs=1)
    assert second.measured.all()
    found = fit_pole_equation([first, second], 0.2, friction=True, noisier=noisier)
    assert (found.natural_frequency_rad_s, found.coupling) == pytest.approx((8, 0.8), rel=0.01)


def test_a_slow_policy_has_no_gaps_and_no_ticks_have_no_fit():
    ticks, _ = recorded()
    assert resample(ticks[::50])[0].measured.all()
    assert fit_pole_equation(resample(ticks[:0]), 0.2) is None
    assert fit_pole_equation(resample(ticks[:60]), 0.2, delays_s=(0, 0.05)) is None


def test_wild_rows_do_not_sway_the_regression():
    noise = np.random.default_rng(0)
    cause = noise.normal(size=500)
    effect = 2 * cause + noise.normal(0, 0.01, 500)
    effect[:40] += 10 * cause[:40]
    found = regress(effect, [cause])
    assert found.weights == pytest.approx([2], abs=0.01)
    assert found.explained > 0.9


def test_the_regression_ends_at_the_least_cauchy_loss():
    noise = np.random.default_rng(1)
    causes = noise.normal(size=(3, 800))
    effect = [1.0, -2.0, 0.5] @ causes + 0.1 * noise.standard_cauchy(800)
    found = regress(effect, causes).weights
    scale = 5 * np.median(np.abs(found @ causes - effect))
    best = least_squares(lambda w: w @ causes - effect, found + 0.1, loss="cauchy", f_scale=scale)
    assert found == pytest.approx(best.x, abs=1e-3)


@pytest.mark.parametrize("count", [1, 2, 7, 3000])
def test_the_filters_are_scipys(count):
    values = np.random.default_rng(count).normal(size=count)
    for ours, scipys in (
        (numerics.integrate(values, 0.1), cumulative_trapezoid(values, dx=0.1, initial=0)),
        (numerics.gaussian_filter(values, 0.5), ndimage.gaussian_filter1d(values, 0.5)),
        (numerics.gaussian_filter(values, 4), ndimage.gaussian_filter1d(values, 4)),
        (numerics.moving_average(values, 125), ndimage.uniform_filter1d(values, 125)),
        (numerics.moving_average(values, 4), ndimage.uniform_filter1d(values, 4)),
        (numerics.opening(values, 1001), ndimage.grey_opening(values, 1001, mode="nearest")),
    ):
        assert ours == pytest.approx(scipys)


@pytest.mark.parametrize("best", [-1.0, -0.3, 0.0, 0.77, 1.0])
def test_a_minimum_is_found_to_the_tolerance(best):
    found = numerics.minimize_between(lambda x: abs(x - best), -1, 1, 1e-3)
    assert found == pytest.approx(best, abs=1e-3)
