"""Tries a policy on a simulation of the rig, in a process of its own, before it may take over.

It takes a pickled `PolicyRequest` on stdin, and answers with a `RehearsalResult` in JSON on stdout.
"""

import faulthandler
import gc
import importlib
import json
import os
import pickle
import signal
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rip_common import extras
from rip_common.errors import RipError
from rip_common.signals import State
from rip_control.loop import connected_loop
from rip_control.states import Controller
from rip_control.stepping import run_for
from rip_control.tick_log import TickLog
from rip_drivers.registry import make_imu, make_servo
from rip_policy.actor import PolicyActor
from rip_policy.handedness import contract_for_rig
from rip_policy.model import load_policy, sample_observations
from rip_policy.policy import Policy
from rip_policy.ready import PolicyRequest
from rip_policy.switching.switcher import REHEARSAL_LIMIT_S, RehearsalResult

_BEFORE_TAP_S, _AFTER_TAP_S = 1.5, 2.5
_LOOK_S = 0.001
_LONGEST_STEP_S = 0.03  # the servo stops by itself after 40 ms without a command


def rehearse(request: PolicyRequest) -> RehearsalResult:
    extras.require("sim", needed_by="Trying a policy before the switch")
    extras.require_imports_of(request.path)
    for name in request.libraries:  # the loop's process will not have to load these again
        with suppress(ImportError):
            importlib.import_module(name)
    with _unbroken_stretches() as stretches_s:
        policy = load_policy(request.path, request.overrides, request.rig)
    require_quick(policy)
    require_balancing(policy, request)
    return RehearsalResult(sha256=policy.sha256, hold_s=max(stretches_s, default=0.0))


def require_balancing(policy: Policy, request: PolicyRequest) -> None:
    """With the real drivers and loop, from a pole held nearly upright and through a light tap."""
    from rip_sim.lockstep import LockstepHost, on_lockstep_ports
    from rip_sim.world import World, WorldSettings

    rig = on_lockstep_ports(request.rig.for_mock_hardware())
    contract = contract_for_rig(
        policy, request.handedness and rig.handedness(use_mock_hardware=True)
    )
    world = World(WorldSettings.for_rig(rig))
    host, controller = LockstepHost(world), Controller(PolicyActor(policy, contract, rig), rig)
    imu, servo = make_imu(host, rig.imu), make_servo(host, rig.motor)
    with connected_loop(imu, servo, TickLog(controller), rig) as loop:
        world.lift()
        run_for(loop, 2.0, lambda: controller.state is State.BALANCING or controller.latched)
        start_s = world.time_s
        for seconds in (_BEFORE_TAP_S, _AFTER_TAP_S):
            run_for(loop, seconds, lambda: controller.state is not State.BALANCING)
            if controller.state is not State.BALANCING:
                what = controller.last_stop.cause if controller.last_stop else "The pole fell."
                raise RipError(
                    f"{policy.path.name} failed after {world.time_s - start_s:.1f} s in a "
                    f"simulation of {request.rig.description}. {what} Try it with rip check."
                )
            world.push()


def require_quick(policy: Policy) -> None:
    """The simulation would wait for it, and the pole will not."""
    durations_s = []
    for observation in 3 * sample_observations(policy.contract):
        policy.observation[:] = observation
        start_s = time.perf_counter()
        policy.infer()
        durations_s.append(time.perf_counter() - start_s)
    step_s, period_s = statistics.median(durations_s), policy.contract.period_s
    if step_s > min(period_s, _LONGEST_STEP_S):
        raise RipError(
            f"{policy.path.name} takes {step_s * 1000:.1f} ms a step on this computer, and has "
            f"{min(period_s, _LONGEST_STEP_S) * 1000:g} ms. Make it quicker."
        )


@contextmanager
def _unbroken_stretches() -> Iterator[list[float]]:
    """The CPU times for which no signal handler could run, and so perhaps no other thread."""
    stretches_s: list[float] = []
    last_s = time.thread_time()

    def note(*_: object) -> None:
        nonlocal last_s
        before_s, last_s = last_s, time.thread_time()
        stretches_s.append(last_s - before_s)

    gc.disable()  # as in the loop's process
    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, _LOOK_S, _LOOK_S)
    try:
        yield stretches_s
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        gc.enable()


def main() -> None:
    # Whatever the policy does, and even if nobody is left to kill this process.
    faulthandler.dump_traceback_later(REHEARSAL_LIMIT_S + 1, exit=True)
    request = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # what the policy prints is no part of the answer
        try:
            verdict = rehearse(request)
        except RipError as error:
            verdict = RehearsalResult(problem=str(error))
        json.dump(verdict, answer)
    os._exit(0)  # without waiting for any thread that the policy began


if __name__ == "__main__":
    main()
