"""Two computers, and two rigs on one."""

import json
import math
import re
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from live_stack import Command, mock_devices, wait_until
from lockstep_rig import is_stopped
from rip_common.errors import RipError
from rip_common.ros import process
from two_hosts import two_hosts

pytestmark = pytest.mark.realtime

# Takes the ports of the first 50 ROS processes (RTPS 9.6.1), then runs the rest of its line.
_CROWD = """
import contextlib, os, socket, subprocess, sys
first = 7410 + 250 * int(os.environ["ROS_DOMAIN_ID"])
taken = {port: socket.socket(type=socket.SOCK_DGRAM) for port in range(first, first + 2 * 50)}
for port, each in taken.items():
    with contextlib.suppress(OSError):
        each.bind(("", port))
subprocess.run(sys.argv[1:], check=True)
"""
_REACHED = {"saw_ticks": True, "answered": True}
_READ_PAGE = "import sys, urllib.request as web; print(web.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def hosts(tmp_path):
    with two_hosts(tmp_path) as both:
        yield both


@pytest.fixture
def live(tmp_path):
    with mock_devices(tmp_path) as devices:
        devices.ports = [*devices.ports, "--assume-reference"]
        yield devices


def wait_for_balance(live, command):
    lifted_s = -math.inf

    def is_released():
        nonlocal lifted_s
        world = live.world
        is_down = abs(world.plant.pole_rad) > 2 and not world.hand.holding
        if "Waiting" in command.log and is_down and time.monotonic() > lifted_s + 1:
            lifted_s = time.monotonic()
            live.request(world.lift)
        return is_balancing(world) and not world.hand.holding

    wait_until(is_released, lambda: command.log)


def is_balancing(world):
    return world.plant.torque_on and abs(world.plant.pole_rad) < 0.2


def assert_no_shared_memory(command):
    """That transport of Fast DDS can stall the loop when another program joins."""
    for child in command.children():
        assert "/dev/shm/fastrtps" not in Path(f"/proc/{child.pid}/maps").read_text()


def open_to(peer):
    """The environment of a user whose other ROS work spans the network."""
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_STATIC_PEERS": peer.address}


def call_stop(host, look_s, *, crowded=False, **variables):
    script = Path(__file__).with_name("call_stop.py")
    plain_ros = ("env", "--unset=FASTRTPS_DEFAULT_PROFILES_FILE")
    crowd = (sys.executable, "-c", _CROWD) * crowded
    return json.loads(host.run(*crowd, *plain_ros, sys.executable, script, look_s, **variables))


def test_a_policy_on_another_host_balances_until_the_link_is_cut(hosts, live):
    robot, desk = hosts
    clocks = (sys.executable, "-c", "import time; print([time.time(), time.monotonic()])")
    here, there = (json.loads(host.run(*clocks)) for host in hosts)
    assert all(abs(one - other) > 3600 for one, other in zip(here, there, strict=True))
    words = ("run", "--network", "--only")
    with (
        Command(*words, "drivers", *live.ports, **robot.options()) as drivers,
        Command(*words, "policy", "monitor", "--json", **desk.options()) as policy,
    ):
        wait_for_balance(live, policy)
        time.sleep(2)
        assert is_balancing(live.world), policy.log

        desk.set_link("down")
        wait_until(lambda: is_stopped(live.world), lambda: drivers.log)
        # The stop came from the drivers' own host, and not from the servo's watchdog.
        assert live.world.servo.table["bus_watchdog"] != -1
        wait_until(lambda: "went silent" in policy.log, lambda: policy.log)

        live.request(live.world.push)  # the hinge's friction can hold a well-balanced pole up
        wait_until(lambda: abs(live.world.plant.pole_rad) > 2, "the pole down")
        heard = len(policy.log)
        desk.set_link("up")
        hanging = re.compile(r"waiting +tilt +[+-]1\d\d")
        wait_until(lambda: hanging.search(policy.log, heard), lambda: policy.log)
        assert is_stopped(live.world)

        for command in (policy, drivers):
            command.process.terminate()
        assert policy.finish() == 1, policy.log  # the pole came down
        assert drivers.finish() == 0, drivers.log
    assert policy.summary["balanced_s"] > 1.5


def test_another_host_shows_the_page_and_can_stop_the_rig(hosts, live):
    robot, desk = hosts
    with (
        Command("run", "--network", "--no-view", *live.ports, **robot.options()) as rig,
        Command("run", "--network", "--only", "view", **desk.options()) as view,
    ):
        wait_for_balance(live, rig)
        assert_no_shared_memory(rig)
        wait_until(lambda: "Live page" in view.log, lambda: view.log)
        address = re.search(r"http://\S+", view.log)[0]
        wait_until(
            lambda: (
                "The pole is held upright" in desk.run(sys.executable, "-c", _READ_PAGE, address)
            ),
            "the rig's state on the page",
        )
        assert call_stop(desk, 20, **open_to(robot)) == _REACHED
        wait_until(lambda: is_stopped(live.world), lambda: rig.log)


def test_without_the_network_flag_another_host_sees_and_commands_nothing(hosts, live):
    robot, desk = hosts
    shell = open_to(desk) | {"RMW_IMPLEMENTATION": "rmw_zenoh_cpp"}
    with Command("run", "--split", *live.ports, **robot.options(**shell)) as rig:
        wait_for_balance(live, rig)
        assert rig.log.count("Using Fast DDS, not rmw_zenoh_cpp") == 1
        assert robot.packets_sent() == 0
        assert_no_shared_memory(rig)
        sockets = robot.run("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp")
        assert {line.split()[4].split(":")[0] for line in sockets.splitlines()} == {"127.0.0.1"}
        assert "fastrtps" not in robot.run("ls", "/dev/shm")
        assert call_stop(desk, 2, **open_to(robot)) == {"saw_ticks": False, "answered": False}
        assert is_balancing(live.world), rig.log
        # The same program does get through on the rig's own computer, however busy that is.
        for reach in ("SUBNET", "LOCALHOST"):
            answer = call_stop(robot, 20, crowded=True, ROS_AUTOMATIC_DISCOVERY_RANGE=reach)
            assert answer == _REACHED
        wait_until(lambda: is_stopped(live.world), lambda: rig.log)


def test_a_host_with_part_of_the_stack_ends_after_its_seconds(live):
    words = ("run", "--seconds", 2, "--only")
    with (
        Command(*words, "drivers", *live.ports, "--namespace", "a") as drivers,
        Command(*words, "view", "--namespace", "b") as view,
        Command(*words, "policy", "monitor", "--namespace", "c") as policy,
    ):
        assert (drivers.finish(), view.finish(), policy.finish()) == (0, 0, 2)
    assert "never heard" in policy.log
    assert not live.world.servo.torque_was_on


def test_two_rigs_in_different_namespaces_do_not_disturb_each_other():
    words = ("demo", "--lift", "--split", "--no-view", "--json", "--seconds", 3)
    with (
        Command(*words, "--namespace", "left") as left,
        Command(*words, "--namespace", "right", "--fault", "pole-knocked@0.5") as right,
    ):
        assert (left.finish(), right.finish()) == (0, 1), left.log + right.log
    assert (left.summary["faults"], left.summary["commands_refused"]) == (0, 0), left.log
    assert right.summary["falls"] == 1


def test_a_node_started_by_hand_on_another_middleware_refuses(monkeypatch):
    monkeypatch.setattr(process, "log_to_stderr", lambda **_: None)
    monkeypatch.setattr(process.realtime, "ExitRequest", lambda **_: None)
    monkeypatch.setattr(process, "exit_on_error", nullcontext)
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")
    with pytest.raises(RipError, match="With rmw_zenoh_cpp"), process.ros_process():
        pass
