"""What the live page makes of the ticks."""

import math

import numpy as np
import pytest

from rip_common.signals import State
from rip_common.tick import tick_dtype
from rip_telemetry.view.controls import allowed_actions, settled_target_deg
from rip_telemetry.view.directory import StackDirectory
from rip_telemetry.view.feed import WINDOW_S, ControllerStatus, Feed, NodeHealth
from rip_telemetry.view.health import loop_figures
from rip_telemetry.view.plots import ARM, TILT, look_alike, trace


def ticks_from(start_s, duration_s, width=28):
    ticks = np.zeros(round(duration_s * 500), tick_dtype(width))
    ticks["time_s"] = start_s + np.arange(len(ticks)) / 500
    ticks["index"], ticks["steps"] = np.arange(len(ticks)), 1
    return ticks


def test_only_the_window_is_kept():
    feed = Feed()
    for second in range(30):
        feed.add_ticks(ticks_from(second, 1), stamp_s=second)
    assert np.ptp(feed.ticks["time_s"]) == pytest.approx(WINDOW_S, abs=0.003)
    assert np.diff(feed.ticks["time_s"]) == pytest.approx(0.002)


def test_a_new_run_with_another_clock_and_policy_replaces_the_old():
    feed = Feed()
    feed.add_ticks(ticks_from(9000, 1), stamp_s=0)
    feed.add_ticks(ticks_from(5, 1, width=7), stamp_s=1)
    assert feed.ticks["time_s"].tolist() == ticks_from(5, 1)["time_s"].tolist()


def hear(feed, node, now_s, stamp_s=0.0):
    feed.add_health(node, NodeHealth("good", "OK", stamp_s, now_s))


def test_the_state_is_shown_only_while_the_controller_is_heard_from():
    feed = Feed()
    feed.status = ControllerStatus(State.FAULT, "The IMU is silent.")
    hear(feed, "plant", 0)
    hear(feed, "servo", 0)
    assert (feed.live_status(0.9), feed.has_gone_silent(0.9)) == (None, False)
    hear(feed, "policy", 0)
    assert feed.live_status(1) == feed.status

    for second in range(1, 5):  # the policy's process is frozen
        hear(feed, "servo", second)
    assert (feed.live_status(4), feed.has_gone_silent(4)) == (None, True)

    for later_s in range(10, 14):  # a new run, of the drivers alone
        hear(feed, "servo", later_s)
    assert feed.live_status(later_s).state is None
    hear(feed, "tick_logger", later_s)
    assert feed.live_status(later_s) == feed.status


@pytest.mark.parametrize("clock_ahead_s", [0, 3600, -3600])
def test_ticks_are_as_old_as_the_stack_says_whenever_they_arrive(clock_ahead_s):
    feed = Feed()
    feed.add_ticks(ticks_from(0, 0.04), stamp_s=100 + clock_ahead_s)
    assert feed.stale_s(107) == math.inf
    hear(feed, "policy", 107, stamp_s=107 + clock_ahead_s)
    assert feed.stale_s(107.5) == pytest.approx(7.5)
    assert trace(feed.ticks, TILT, 7.5)[-1][0] == pytest.approx(-7.5)
    feed.add_ticks(ticks_from(7, 0.04), stamp_s=107.4 + clock_ahead_s)
    assert feed.stale_s(107.5) == 0


def test_batches_that_come_once_a_second_are_not_stale():
    feed = Feed()
    feed.add_ticks(ticks_from(0, 1), stamp_s=0)
    hear(feed, "policy", 0)
    assert (feed.stale_s(1.1), feed.stale_s(2)) == (0, 2)


@pytest.mark.parametrize(
    ("arm_deg", "target_deg", "shown_deg"), [(449, 449, 89), (-545, -539, -185), (449, 0, 89)]
)
def test_the_arm_reads_as_its_target_does(arm_deg, target_deg, shown_deg):
    ticks = ticks_from(0, 1)
    ticks["state"] = State.BALANCING
    ticks["arm_rad"], ticks["arm_target_rad"] = math.radians(arm_deg), math.radians(target_deg)
    assert trace(ticks, ARM)[-1][1] == shown_deg
    assert settled_target_deg(ticks) == math.remainder(target_deg, 360)
    ticks["arm_target_rad"][-1] += 0.002
    assert settled_target_deg(ticks) is None


def test_only_what_can_be_done_is_offered():
    def offered(state, **fields):
        return allowed_actions(ControllerStatus(state, "", **fields))

    assert not allowed_actions(None)
    assert {"start", "swing_up", "plant/lift"} <= offered(State.WAITING)
    assert not {"start", "swing_up", "plant/lift", "reset"} & offered(State.BALANCING)
    assert "reset" in offered(State.FAULT, latched=True) - offered(State.FAULT)


def test_a_page_prefers_its_own_namespace_and_never_swaps_a_frozen_stack_for_its_neighbour():
    directory = StackDirectory("/", now_s=0)

    def chosen_after(seconds, *namespaces):
        for second in seconds:
            for namespace in namespaces:
                directory.hear(namespace, second)
        return directory.chosen

    assert chosen_after(range(1, 10), "/rig2", "/") == "/"
    assert chosen_after(range(10, 20), "/rig2") == "/"
    assert chosen_after(range(20, 22), "/rig2", "/later") == "/later"


@pytest.mark.parametrize("spike_deg", [-30, 30])
def test_a_thinned_plot_keeps_a_spike_of_one_tick(spike_deg):
    ticks = ticks_from(100, 10)
    ticks["pole_rad"][3499] = math.radians(spike_deg)
    points = trace(ticks, TILT)
    assert len(points) < 300
    assert [point for point in points if point[1]] == [(-3.0, spike_deg)]


def test_a_plot_breaks_where_the_tilt_wraps_and_where_ticks_are_missing():
    ticks = np.concatenate([ticks_from(0, 2), ticks_from(3, 1)])
    ticks["pole_rad"] = ticks["arm_rad"] = np.where(ticks["time_s"] < 1, 3.1, -3.1)

    def breaks_s(signal):
        return [time_s for time_s, value in trace(ticks, signal) if value is None]

    assert breaks_s(TILT) == pytest.approx([-3, -2], abs=0.05)
    assert breaks_s(ARM) == pytest.approx([-2], abs=0.05)


def test_a_hanging_pole_is_one_line():
    ticks = ticks_from(0, 2)
    ticks["pole_rad"] = np.radians(179.9 * np.sign(np.cos(20 * ticks["time_s"])))
    assert {value for _, value in trace(ticks, TILT)} == {179.9, 180.1}


def test_a_plot_is_drawn_again_only_if_it_would_look_different():
    ticks = ticks_from(0, 12)
    ticks["pole_rad"] = np.random.default_rng(0).normal(math.pi, 0.0005, len(ticks))

    def scrolls_unseen(ticks, signal=TILT, age_s=0.0):
        return look_alike(trace(ticks[:-600], signal), trace(ticks[75:-525], signal, age_s), signal)

    assert scrolls_unseen(ticks)
    assert scrolls_unseen(ticks, ARM)
    assert not scrolls_unseen(ticks, age_s=0.6)
    assert not scrolls_unseen(np.delete(ticks, np.s_[2000:2300]))
    ticks["arm_rad"][-530] = math.radians(0.1)
    assert not scrolls_unseen(ticks, ARM)
    ticks["pole_rad"] -= math.pi  # upright, the axis is fine enough to show the noise
    assert not scrolls_unseen(ticks)
    assert look_alike([], [], TILT)
    assert not look_alike(trace(ticks, TILT), [], TILT)


def test_loop_figures():
    ticks = ticks_from(0, 10)[::2].copy()
    ticks["index"] = np.arange(len(ticks))
    ticks["latency_s"] = 0.0002
    ticks["latency_s"][:50] = 0.003
    ticks["steps"][7] = 4
    assert loop_figures(ticks) == ("250 Hz", "0.20 ms", "3.00 ms", "3")
    assert loop_figures(ticks[:1])[0] == "–"
