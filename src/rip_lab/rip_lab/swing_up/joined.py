"""One ONNX model that swings the pole up, balances it, and swings it up again after a fall.

Its recurrent state says which of the two is acting, so a tick pays for that one alone.
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import helper

from rip_common.arm_range import UNLIMITED, Braking, arm_range_rad
from rip_common.rig import Rig
from rip_common.swing_scales import Scales
from rip_control.motions import pmtg
from rip_lab.swing_up.tracing import Traced, Tracer
from rip_policy.contract import Contract

_IS_SWINGING, _STATE_SIZE = 0, 2 + len(pmtg.Generator._fields)  # and the arm's angle


def joined_model(
    balancer: onnx.ModelProto, vector: Any, rig: Rig, contract: Contract
) -> onnx.ModelProto:
    """`balancer` is a plain network from `obs` to `actions`, with the recipe's terms."""
    main = Tracer("main")
    observation, state = Traced(main, "obs", contract.width), Traced(main, "state_in", _STATE_SIZE)
    inputs, memory = main.reshaped(observation, -1), main.reshaped(state, -1)
    # A pole that is swinging counts as lower than any other.
    height = main.pick(inputs, _column(contract, "cos_pole")) - 3 * main.pick(memory, _IS_SWINGING)
    is_down = main.node("Less", height, math.cos(math.radians(rig.safety.fall_angle_deg)))
    results = Traced(main, "actions", 1), Traced(main, "state_out", _STATE_SIZE)
    branches = {
        "then_branch": _swinging(inputs.name, memory.name, vector, rig, contract),
        "else_branch": _balancing(balancer.graph),
    }
    names = [each.name for each in results]
    main.nodes.append(helper.make_node("If", [is_down.name], names, **branches))
    model = onnx.ModelProto()
    model.CopyFrom(balancer)
    model.graph.CopyFrom(main.graph([observation, state], results))
    return model


def _balancing(network: onnx.GraphProto) -> onnx.GraphProto:
    xp = Tracer("balancing")
    xp.nodes += map(onnx.NodeProto.FromString, (node.SerializeToString() for node in network.node))
    xp.constants += network.initializer
    action = Traced(xp, "balancing_action", 1)
    xp.nodes[-1].output[0] = action.name
    return xp.graph([], [action, xp.node("Identity", np.zeros((1, _STATE_SIZE)), size=_STATE_SIZE)])


def _swinging(
    inputs: str, memory: str, vector: Any, rig: Rig, contract: Contract
) -> onnx.GraphProto:
    xp, scales = Tracer("swinging"), Scales.of(rig)

    def term(name: str) -> Traced:
        column = _column(contract, name)
        return xp.pick(Traced(xp, inputs, contract.width), column) * contract.terms[column].divisor

    _, arm_rad, *generator = xp.split(Traced(xp, memory, _STATE_SIZE))
    # It is observed as a sine and a cosine, which this follows within a few steps.
    arm_rad += term("sin_arm") * xp.cos(arm_rad) - term("cos_arm") * xp.sin(arm_rad)
    low_rad, high_rad = Braking.of(rig).rests_within_rad(arm_range_rad(rig))
    # Between end stops, the arm is measured from midway.
    travel_rad = (high_rad - low_rad) / 2
    room_rad = min(travel_rad, scales.pumping_range_rad(UNLIMITED, 0.0)[1])
    reading = pmtg.Reading(
        term("sin_pole"),
        term("cos_pole"),
        term("pole_rate"),
        term("arm_rate"),
        *pmtg.rooms_rad(arm_rad, (-room_rad, room_rad)),
        *pmtg.rooms_rad(arm_rad, (-travel_rad, travel_rad)),
    )
    after, goal_rad_s, to_catch = pmtg.step(
        pmtg.LawWeights.of(vector),
        scales,
        reading,
        pmtg.Generator(*generator),
        contract.period_s,
        xp,
    )
    is_swinging = xp.clip(xp.node("Sign", to_catch), 0.0, 1.0)
    state = xp.stack([is_swinging, arm_rad, *after])
    action = goal_rad_s / contract.max_speed_rad_s
    return xp.graph([], [xp.reshaped(action, 1, -1), xp.reshaped(state, 1, -1)])


def _column(contract: Contract, name: str) -> int:
    return [term.name for term in contract.terms].index(name)
