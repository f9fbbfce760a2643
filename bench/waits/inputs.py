"""Inputs of the usual size, and of many times that. Each is written when it is first asked for."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from bench.contract_search.distilled import distilled
from bench.identification_logs import simulate
from rip_bringup.assets import SHIPPED_POLICY
from rip_bringup.session import open_loop
from rip_cli.identification import probe_rig
from rip_common.rig import Rig
from rip_common.tick import Ticks
from rip_control.stepping import run_for
from rip_policy.export import mlp_model
from rip_policy.model import load_policy
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import World, WorldSettings
from rip_telemetry.recording import RecordingWriter, RunInfo

ROOT = Path(__file__).parents[2]
RSL_RL = ROOT / "test/data/rsl_rl_export/policy.onnx"

_SEED = 7100
_TICKS_PER_FLUSH = 200  # as the recorder writes them


def wide_network(path: Path, units: int = 512) -> None:
    """The rsl_rl policy with idle units added, so that it acts the same and costs more."""
    weights = {
        each.name: numpy_helper.to_array(each) for each in onnx.load(RSL_RL).graph.initializer
    }
    layers = []
    for index, (rows, columns) in zip(
        "024", ((units, 28), (units, units), (1, units)), strict=True
    ):
        weight, bias = weights[f"mlp.{index}.weight"], weights[f"mlp.{index}.bias"]
        padding = (0, rows - len(bias)), (0, columns - weight.shape[1])
        layers.append((np.pad(weight, padding), np.pad(bias, padding[0])))
    onnx.save(mlp_model(layers), path)


def bare_network(path: Path, widths: range) -> None:
    """A network that does not say what its inputs are."""
    drawn = map(distilled, range(_SEED, _SEED + 1000))
    onnx.save(next(model for model, contract in drawn if contract.width in widths), path)


def swing_log(path: Path, releases: int) -> None:
    """At 1 kHz. The pole is let go every 12 s."""
    angles_rad = simulate("held", 1, np.random.default_rng(_SEED))[1][:, 0, 0]
    degrees = np.tile(np.round(angles_rad / np.pi * 2048) / 2048 * 180, releases)
    table = np.column_stack([np.arange(len(degrees)) / 1000, degrees])
    np.savetxt(path, table, "%.4f", ",", header="time,pendulum", comments="")


def probe(path: Path) -> None:
    host = LockstepHost(World(WorldSettings(seed=_SEED)))
    _record(path, probe_rig(host, on_lockstep_ports(Rig()), 20), RunInfo(), 1)


def balancing(path: Path, minutes: int) -> None:
    """One real minute, over and over."""
    _record(path, *_balancing_minute(), minutes)


@cache
def _balancing_minute() -> tuple[Ticks, RunInfo]:
    policy, world = load_policy(SHIPPED_POLICY), World(WorldSettings(pole="lifted", seed=_SEED))
    with open_loop(LockstepHost(world), on_lockstep_ports(Rig()), policy, policy.contract) as loop:
        loop.controller.start()
        run_for(loop, 2)
        parts = []
        for _ in range(12):
            world.push()
            parts.append(run_for(loop, 5))
    contract = policy.contract.model_dump_json()
    return np.concatenate(parts), RunInfo(policy_sha256=policy.sha256, contract_json=contract)


def _record(directory: Path, ticks: Ticks, info: RunInfo, repeats: int) -> None:
    directory.mkdir()
    ticks = ticks.copy()
    length_s = np.ptp(ticks["time_s"]) + np.median(np.diff(ticks["time_s"]))
    with closing(RecordingWriter(directory, time.time_ns())) as writer:
        writer.add_info(info, float(ticks["time_s"][0]))
        for _ in range(repeats):
            for part in np.array_split(ticks, len(ticks) // _TICKS_PER_FLUSH):
                writer.add_ticks(part)
                writer.flush()
            ticks["index"] += len(ticks)
            ticks["time_s"] += length_s
            ticks["device_time_s"] += length_s


MAKERS: dict[str, Callable[[Path], None]] = {
    "wide.onnx": wide_network,
    "bare.onnx": partial(bare_network, widths=range(4, 7)),
    "bare-history.onnx": partial(bare_network, widths=range(18, 100)),
    "12s.csv": partial(swing_log, releases=1),
    "10min.csv": partial(swing_log, releases=50),
    "probe": probe,
    "minute": partial(balancing, minutes=1),
    "hour": partial(balancing, minutes=60),
}
