"""`rip demo` and `rip run` as a person uses them, in real time."""

import os
import re
import urllib.request

import pytest

from live_stack import Command, mock_devices, wait_until
from policy_samples import RSL_RL

pytestmark = pytest.mark.realtime


@pytest.mark.parametrize("flags", [[], ["--split", "--policy", RSL_RL]], ids=["default", "split"])
def test_the_demo_swings_up_and_balances(flags):
    with Command("demo", "--seconds", 4, "--json", *flags) as demo:
        assert demo.finish() == 0, demo.log
    assert demo.summary["state"] == "balancing"
    assert demo.summary["ticks"] > 1000
    assert "tilt" in demo.log


def test_the_demo_fails_if_the_pole_falls():
    with Command("demo", "--lift", "--seconds", 2, "--fault", "pole-knocked@0.2", "--json") as demo:
        assert demo.finish() == 1
    assert demo.summary["falls"] == 1


def test_an_unwritable_ros_log_folder_does_no_harm():
    with Command(
        "demo", "--seconds", 2, env={**os.environ, "ROS_LOG_DIR": "/dev/null/log"}
    ) as demo:
        assert demo.finish() == 0, demo.log


def test_at_a_terminal_the_demo_waits_for_its_audience():
    screen = os.openpty()
    with Command("demo", typed="", stdout=screen[1]) as demo:
        demo.wait_for_log("Live page")
        demo.wait_for_log("s  waiting")
        assert "Swinging up" not in demo.log
        demo.type("U")
        demo.wait_for_log("Balancing")
        demo.type("q")
        assert demo.finish() == 0


def test_the_pages_server_runs_only_for_a_browser_and_comes_back_after_dying():
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Command("run", "--only", "view", "--namespace", "page_alone") as run:
        run.wait_for_log("Live page")
        address = re.search(r"http://\S+", run.log)[0]
        assert not run.children()
        assert browser.open(address, timeout=60).status == 200
        (server,) = run.children()
        server.kill()
        wait_until(lambda: not server.is_running(), "the server gone")
        assert browser.open(address, timeout=60).status == 200
        run.process.terminate()
        assert run.finish() == 0


def test_a_real_rig_never_moves_to_another_namespace_by_itself(tmp_path):
    with Command("demo", "--lift", "--no-view") as demo, mock_devices(tmp_path) as live:
        demo.wait_for_log("Waiting")
        with Command("run", *live.ports, "--assume-reference") as run:
            assert run.finish() == 2
        assert "--namespace" in run.log
        with Command("demo", "--no-view") as second:
            second.wait_for_log("/rig2")
