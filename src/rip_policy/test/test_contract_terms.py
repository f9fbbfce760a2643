import math

import numpy as np
import pytest

from rip_common.errors import RipError
from rip_policy.contract import Contract
from rip_policy.metadata import as_overrides, with_overrides
from rip_policy.observation import Observer, filtered_arm_rate, history_row, input_cells
from rip_policy.straight_line import straight_line
from rip_policy.terms import TERMS


def stated(*overrides, base=None):
    return with_overrides(base or Contract(), overrides)


def observed(contract, *samples):
    observation = np.zeros(contract.width, np.float32)
    observer = Observer(contract, observation)
    for sample in samples:
        observer.observe(*sample)
    return observation


def test_stating_an_observation_drops_history_scaling_and_clipping():
    contract = stated("observation=arm, pole_rate/2, -pole, action")
    assert (contract.width, contract.holds_arm, contract.clip) == (4, True, None)
    samples = (0, 0, 9.0, 0), (0.5, 30.0, 9.0, -4.0)
    assert observed(contract, *samples) == pytest.approx([9, 15, -0.5, -1])
    assert observed(stated("clip=5", base=contract), *samples) == pytest.approx([5, 5, -0.5, -1])


def test_the_poles_zero_may_be_hanging():
    contract = stated("observation=pole,cos_pole", "pole_zero=hanging")
    assert observed(contract, (0.1, 0, 0, 0)) == pytest.approx([0.1 - math.pi, -math.cos(0.1)])


def test_history_comes_on_top():
    contract = stated("observation=pole,arm", "taps=1,0", "action_taps=0", "layout=term_major")
    assert observed(contract, (1, 0, 2, 0), (3, 0, 4, 0.5)) == pytest.approx([1, 3, 2, 4, 0.5])


def test_the_robots_floats_and_the_twins_arrays_agree_on_every_term():
    terms = ",".join(f"{name}/{index + 1}" for index, name in enumerate(TERMS))
    contract = stated(f"observation={terms}", "clip=0.4", "pole_zero=hanging", "arm_sign=-1")
    rate_rad_s = filtered_arm_rate(contract, 0.0, 0.02)
    row = history_row(contract, *np.array([2.9, -1.5, 1.02, rate_rad_s, 3.0]), xp=np)
    expected = [row[column] for _, column in input_cells(contract)]
    assert observed(contract, (0, 0, 1.0, 0), (2.9, -1.5, 1.02, 3.0)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "base", [Contract(), Contract(arm_rate_filter=0.1)], ids=["bare", "stored"]
)
def test_the_arm_rates_filter_keeps_its_time_constant_at_another_rate(base):
    assert base.arm_rate_weight == 0.1
    assert stated("rate_hz=50", base=base).arm_rate_weight == pytest.approx(1 - 0.9**10)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("observation=pole_velocity", "Did you mean 'pole_rate'"),
        ("observation=pole/0", "divisor"),
        ("observation=", "1 to 64"),
        ("action=torque", "needs max_torque_nm"),
        ("action=voltage", "'voltage'"),
    ],
)
def test_a_mistake_is_named(override, words):
    with pytest.raises(RipError, match=words):
        stated(override)


@pytest.mark.parametrize(
    "overrides",
    [
        ["rate_hz=50", "observation=arm,pole/0.5", "pole_zero=hanging", "swings_up=true"],
        ["clip=none", "action=torque", "max_torque_nm=0.2"],
        ["taps=0,5"],
        ["observation=pole", "taps=0,1", "holds_arm=false"],
    ],
)
def test_a_contract_is_given_back_as_the_fewest_flags(overrides):
    assert as_overrides(stated(*overrides), Contract()) == overrides


def test_a_flattened_function_gives_what_numpy_does():
    def function(a, b, *, xp):
        return [xp.clip(2 * xp.sin(a) - b / 3, -0.5, math.inf), (1 * a + 1) % 0.7, xp.positive(b)]

    flattened = straight_line(function, arity=2)
    for a, b in np.random.default_rng(0).normal(size=(50, 2)).tolist():
        assert flattened(a, b) == pytest.approx(function(a, b, xp=np), abs=1e-15)
    assert math.isnan(flattened(0.0, math.nan)[0])  # so that a bad reading stops the arm
