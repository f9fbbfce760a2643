"""Start just the mock devices, to practise on.

They come as from the factory, with the pole hanging. Leave this running, and give
the two ports that it prints to rip setup, doctor, identify or run in another terminal.
"""

import argparse
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from rip_cli import options
from rip_cli.keyboard import Keyboard
from rip_common.errors import RipError
from rip_common.mechanics import Handedness
from rip_common.program import command_line
from rip_sim.faults import parse_schedule

if TYPE_CHECKING:
    from rip_sim.world import WorldSettings

_KEY_PERIOD_S = 0.05
_STEEPEST_BASE_DEG = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_rig(parser)
    add = parser.add_argument
    add("--ready", action="store_true", help="start with the settings that 500 Hz needs")
    add("--wired", action="store_true", help="a wired IMU in place of the wireless one")
    options.add_encoder(parser)
    add(
        "--mounting",
        type=int,
        choices=range(24),
        default=0,
        metavar="0-23",
        help="which way round the IMU is on the pole (default: 0, as on the reference rig)",
    )
    add("--skew", type=options.positive_number, metavar="DEG", help="mount the IMU askew")
    add("--handedness", choices=get_args(Handedness), help="the rig's (default: the URDF's)")
    add("--base-tilt", type=options.positive_number, metavar="DEG", help="tilt the rig's base")
    options.add_servo(parser)
    add(
        "--pole",
        choices=("hanging", "lifted", "swinging", "held", "blocked"),
        default="hanging",
        help="how the pole starts (default: hanging)",
    )
    options.add_seed(parser)
    options.add_faults(parser)
    add(
        "--dir",
        type=Path,
        default="~/.cache/rip/mock",
        metavar="DIR",
        help="where the two ports appear (default: %(default)s)",
    )
    options.add_run_options(parser, "seconds")


def run(arguments: argparse.Namespace) -> int:
    from rip_common import realtime
    from rip_sim.live import LiveWorld
    from rip_sim.world import QuadratureSettings, World

    world = World(_world_settings(arguments))
    exit_request = realtime.ExitRequest()
    imu_link, motor_link = (
        arguments.dir.expanduser().absolute() / name for name in ("imu", "motor")
    )
    actions = {"l": world.lift, "p": world.push, "r": world.reset, "q": exit_request.make}
    end_s = arguments.seconds or math.inf
    with closing(LiveWorld(world, imu_link, motor_link)) as live, _keys(actions, live.request):
        sensor = "IMU port:  "
        if isinstance(world.settings.imu, QuadratureSettings):
            sensor = "Encoder port:"
        print(f"{sensor} {imu_link}\nMotor port: {motor_link}", flush=True)
        ports = ("--imu-port", imu_link, "--motor-port", motor_link)
        differences = ("mounting", "skew", "handedness", "rig", "servo", "base_tilt", "encoder")
        as_reference = not any(getattr(arguments, name) for name in differences)
        command = (
            ["run", "--assume-reference"]
            if arguments.ready and as_reference
            else ["setup", "--rig", "practice.yaml"]
        )
        if isinstance(world.settings.imu, QuadratureSettings):
            command += ["--encoder", str(world.settings.imu.counts_per_turn)]
        if stops_rad := world.settings.end_stops_rad:
            turns = (stops_rad[1] - stops_rad[0]) / 2 / math.tau
            print(
                "\nThe arm has end stops, so first give practice.yaml the same URDF limits, or:\n"
                f"  safety: {{max_turns: {turns:.4g}}}",
                file=sys.stderr,
            )
        print(
            f"\nNext, in another terminal:\n  {command_line(*command, *ports)}\n\n"
            "Keys here: l lifts the pole, p pushes it, r puts it back, q quits.",
            file=sys.stderr,
        )
        realtime.enter_control_loop()
        live.run(lambda: exit_request.made or world.time_s >= end_s)
    return 0


def _world_settings(arguments: argparse.Namespace) -> "WorldSettings":
    from rip_common.rig_file import load_rig
    from rip_sim.world import SQUARE_MOUNTINGS, EbimuSettings, ServoSettings, WorldSettings

    faults = tuple(parse_schedule(",".join(arguments.fault)))
    rig = load_rig(arguments.rig).with_servo(arguments.servo).with_encoder(arguments.encoder)
    usual = WorldSettings.for_rig(rig)
    if arguments.base_tilt:
        if arguments.base_tilt > _STEEPEST_BASE_DEG:
            raise RipError(f"--base-tilt is too steep. Give up to {_STEEPEST_BASE_DEG} degrees.")
        tilted = replace(usual.mechanics, base_tilt_rad=math.radians(arguments.base_tilt))
        usual = replace(usual, mechanics=tilted)
    imu = usual.imu
    if isinstance(imu, EbimuSettings):
        mounting = SQUARE_MOUNTINGS[arguments.mounting].skewed(arguments.skew or 0, arguments.seed)
        imu = replace(imu, factory=not arguments.ready, wired=arguments.wired, mounting=mounting)
    elif arguments.mounting or arguments.skew or arguments.wired:
        raise RipError(
            "--mounting, --skew and --wired are for an IMU. "
            "For an encoder that counts the other way, give --handedness mirrored."
        )
    handedness = arguments.handedness or usual.mechanics.handedness
    return replace(
        usual,
        mechanics=replace(usual.mechanics, handedness=handedness),
        imu=imu,
        servo=ServoSettings(factory=not arguments.ready),
        pole=arguments.pole,
        faults=faults,
        seed=arguments.seed,
    )


@contextmanager
def _keys(
    actions: Mapping[str, Callable[[], None]], request: Callable[[Callable[[], None]], None]
) -> Iterator[None]:
    """From the terminal, or from a pipe for scripts."""

    keyboard, done = Keyboard(lambda _: None, "", ""), threading.Event()

    def act(keys: str) -> None:
        for key in keys.lower():
            if key in actions:
                request(actions[key])

    def read_terminal() -> None:
        while not done.wait(_KEY_PERIOD_S):
            act(keyboard.read())

    def read_pipe() -> None:
        with suppress(OSError):
            while data := os.read(0, 64):
                act(data.decode("latin-1"))

    with closing(keyboard):
        act(keyboard.read())
        threading.Thread(target=read_terminal if os.isatty(0) else read_pipe, daemon=True).start()
        try:
            yield
        finally:
            done.set()
