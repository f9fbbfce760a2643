"""LQR laws, distilled into small networks behind shuffled inputs."""

import math
import random
from typing import Any

import numpy as np
import onnx
from scipy.linalg import expm, solve_discrete_are

from rip_common.rig import Rig
from rip_policy.contract import SCALE_KEYS, Contract
from rip_policy.export import mlp_model
from rip_policy.observation import history_depth, history_row, input_cells

_SIZES = {"velocity": (4, 12), "acceleration": (30, 150), "torque": (0.25, 1.0)}
_SAMPLES, _HIDDEN = 1500, 48
_SPREAD = np.array([0.2, 1.5, 0.6, 2.5])


def draw_contract(rng: random.Random) -> Contract:
    """Sizes and divisors are not only those that the search tries."""
    pole = rng.choice((["pole"], ["sin_pole", "cos_pole"]))
    arm = rng.choice((["arm"], ["arm"], ["sin_arm", "cos_arm"]))
    divisor = rng.choice((1, 1, 1, 8, 10, 20))
    divisors = rng.choice(((divisor, divisor),) * 4 + ((15, 8),))
    groups = [pole, arm, [f"pole_rate/{divisors[0]}"], [f"arm_rate/{divisors[1]}"]]
    groups += [["action"]] * (rng.random() < 0.25)
    depth = rng.choice((1, 1, 1, 1, 2, 3))
    rng.shuffle(groups)
    terms = [term for group in groups for term in group]
    if depth == 1:
        rng.shuffle(terms)
    kind = rng.choice(("velocity", "velocity", "acceleration", "torque"))
    sign = rng.choice((1, -1))
    values: dict[str, Any] = {
        "observation": ",".join(terms),
        "pole_zero": rng.choice(("upright", "hanging")) if len(pole) == 2 else "upright",
        "taps": tuple(range(depth))[:: rng.choice((1, -1))],
        "layout": rng.choice(("time_major", "term_major")),
        "rate_hz": rng.choice((50, 60, 100, 120, 250, 500)),
        "pole_sign": sign,
        "pole_rate_sign": sign,
        "action_sign": rng.choice((1, 1, -1)),
        "action": kind,
        SCALE_KEYS[kind]: round(rng.uniform(*_SIZES[kind]), 2),
    }
    return Contract(**values)


def _lqr(contract: Contract, rng: random.Random) -> Any:
    """Gains on the pole, its rate, the arm and its rate, in the SI unit of the action."""
    rig = Rig()
    mechanics, spec = rig.mechanics(), rig.servo_model.spec
    gravity, coupling = mechanics.natural_frequency_rad_s**2, mechanics.coupling
    cross = coupling * mechanics.pole_inertia_kg_m2
    inertia = mechanics.loaded_arm_inertia_kg_m2 + spec.armature_kg_m2 - cross * coupling
    arm_acceleration, usual_action = {
        "velocity": (np.array([0, 0, 0, -1, 1]) / rig.servo_lag_s, 1.0),
        "acceleration": (np.array([0, 0, 0, 0, 1.0]), 15.0),
        "torque": (np.array([-cross * gravity, 0, 0, -spec.damping_nm_s_rad, 1]) / inertia, 0.1),
    }[contract.action]
    system = np.zeros((5, 5))
    system[0, 1] = system[2, 3] = 1
    system[1], system[3] = -coupling * arm_acceleration, arm_acceleration
    system[1, 0] += gravity
    step = expm(system * contract.period_s)
    a, b = step[:4, :4], step[:4, 4:]
    weights = np.diag([each * math.exp(rng.uniform(-1, 1)) for each in (10, 0.1, 0.5, 0.05)])
    effort = np.array([[usual_action**-2]])
    cost = solve_discrete_are(a, b, weights, effort)
    return -np.linalg.solve(effort + b.T @ cost @ b, b.T @ cost @ a)[0]


def distilled(seed: int) -> tuple[onnx.ModelProto, Contract]:
    """One layer of random features, with the output fitted by ridge regression."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    contract = draw_contract(rng)
    states = _SPREAD * numbers.normal(size=(_SAMPLES, 4))
    targets = contract.action_sign * states @ _lqr(contract, rng) / contract.action_scale
    rows = []
    for _ in range(history_depth(contract)):
        action = numbers.uniform(-1, 1, _SAMPLES)
        pole, pole_rate, arm, arm_rate = states.T
        rows.append(history_row(contract, pole, pole_rate, arm, arm_rate, action, xp=np))
        states = states + 0.1 * _SPREAD * numbers.normal(size=states.shape)
        states[:, ::2] -= contract.period_s * states[:, 1::2]
    inputs = np.stack([rows[age][column] for age, column in input_cells(contract)], axis=1)
    weight = numbers.normal(size=(_HIDDEN, contract.width)) * 0.25 / math.sqrt(contract.width)
    weight /= np.maximum(inputs.std(axis=0), 0.15)
    bias = 0.3 * numbers.normal(size=_HIDDEN) - weight @ inputs.mean(axis=0)
    features = np.column_stack([np.tanh(inputs @ weight.T + bias), np.ones(_SAMPLES)])
    fit = np.linalg.solve(features.T @ features + 0.01 * np.eye(_HIDDEN + 1), features.T @ targets)
    return mlp_model([(weight, bias), ([fit[:-1]], fit[-1:])], "tanh"), contract
