"""How old both readings are when the goal made from them reaches the servo, over real links.

It runs on the virtual clock, where computing takes no time.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bench.tables import print_table
from rip_bringup.session import open_loop
from rip_common.rig import Rig, ServoConfig
from rip_control.stepping import run_for
from rip_drivers.dynamixel.driver import DynamixelDriver
from rip_sim.dynamixel.packets import BROADCAST_ID, Packet
from rip_sim.dynamixel.table import BAUD_RATES
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import LinkSettings, ServoSettings, World, WorldSettings

_USUAL = LinkSettings(sensor_clock_error=0.0)  # so that a frame's stamp is the plant's time
_CASES = {
    "Usual, 3 Mbaud": (_USUAL, 3_000_000),
    "1 Mbaud": (_USUAL, 1_000_000),
    "A servo that needs 0.25 ms between packets": (replace(_USUAL, servo_deaf_s=5e-5), 3_000_000),
    "Latency timer at 2 ms": (replace(_USUAL, latency_timer_s=0.002), 3_000_000),
}
_SEEDS = range(16)  # each sets the phases of the two adapters


def ages_s(link: LinkSettings, baud: int, seed: int) -> NDArray[np.float64]:
    """The pole's and the arm's, in a row for each goal."""
    servo = ServoSettings(registers={"baud_rate": BAUD_RATES.index(baud)})
    world = World(WorldSettings(servo=servo, link=link, seed=seed))
    rig, bus = on_lockstep_ports(Rig(motor=ServoConfig(baud=baud))), world.servo.bus
    with open_loop(LockstepHost(world), rig) as loop:
        imu, driver, hear = loop.imu, loop.servo, bus.hear
        assert isinstance(driver, DynamixelDriver)
        used: list[tuple[float, int, int]] = []
        goals_s: list[float] = []
        reads_s: list[float] = []

        def turn(*_: object) -> float:
            used.append((imu.frame[-1] / 1000, driver.replies, driver.requests))  # type: ignore[attr-defined]
            return 1.0

        def noting() -> tuple[Packet, int] | None:
            end_s, heard = bus.next_end_s, hear()
            assert heard
            (goals_s if heard[0].servo_id == BROADCAST_ID else reads_s).append(end_s)
            return heard

        loop.controller.probe(turn)
        run_for(loop, 0.05)
        loop.host.poller([]).poll(6)  # until the bus is quiet
        driver.collect(world.time_s)
        replies, requests = driver.replies, driver.requests
        used.clear()
        bus.hear = noting  # type: ignore[method-assign]
        run_for(loop, 0.5)
        bus.hear = hear  # type: ignore[method-assign]
    return np.array(
        [
            (goal_s - pole_s, goal_s - reads_s[replied - replies - 1])
            for pole_s, replied, asked in used[5:-2]
            for goal_s in [goals_s[asked - requests]]
        ]
    )


def print_link_ages(loop_ms: float) -> None:
    """`loop_ms` is the loop's own time, which is added."""
    rows = []
    for name, (link, baud) in _CASES.items():
        ages_ms = loop_ms + 1000 * np.concatenate([ages_s(link, baud, seed) for seed in _SEEDS])
        figures = np.percentile(ages_ms, [50, 99], axis=0).T.ravel()
        rows.append([name, *(f"{figure:.1f} ms" for figure in figures)])
    print_table(["Link", "Pole, median", "99th", "Arm, median", "99th"], rows)
