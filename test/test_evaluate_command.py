import csv
import json
import math
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import SimpleNamespace

import pytest

from policy_samples import OTHER_HANDEDNESS, rsl_rl_trained_with, save_bare
from rip_bringup.assets import SHIPPED_POLICY
from rip_cli.main import build_parser
from rip_common.errors import RipError
from rip_lab import workers
from rip_lab.evaluation import runner, scenarios
from rip_lab.evaluation.statistics import Difference, Success
from rip_lab.margins import RETRAINING_ADVICE

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def evaluate(capsys, monkeypatch, tmp_path):
    """Gives the printed text and the page. The sweeps keep only their two ends."""
    monkeypatch.setattr(scenarios, "_LEVELS", 2)
    monkeypatch.setattr(workers, "_MAX_WORKERS", 1)
    page = tmp_path / "evaluation.html"

    def run(*words):
        arguments = build_parser()[0].parse_args(["evaluate", *map(str, (*words, "--out", page))])
        assert arguments.run(arguments) == 0
        return capsys.readouterr().out, page.read_text().partition("</main>")[0]

    return run


@pytest.mark.slow
def test_two_policies_meet_the_same_episodes_and_the_better_is_named(evaluate, tmp_path):
    mirrored = save_bare(rsl_rl_trained_with(**OTHER_HANDEDNESS), tmp_path / "<b>other.onnx")
    printed, page = evaluate(mirrored, SHIPPED_POLICY, "--episodes", 23, "--json")

    result = json.loads(printed)
    theirs, ours = result["policies"]
    assert result["rig"] == "the reference rig"
    assert ours["mixes"]["everyday"]["rate"] == 1 > ours["mixes"]["everyday"]["low"]
    assert theirs["mixes"]["everyday"]["rate"] > 0.5  # so it was mirrored for this rig
    assert [ours["sweeps"]["tilt_rad"][end]["rate"] for end in (0, -1)] == [1, 0]
    assert set(ours["sweeps"]) == {"tilt_rad", "delay_s", "lag_s", "gain"}
    assert result["difference"]["real"]
    assert f"{SHIPPED_POLICY} is better" in result["difference"]["verdict"]
    assert f'verdict good"><h2>B: {SHIPPED_POLICY} is better' in page
    assert "Servo lag" in page and "<b>other" not in page


@pytest.mark.slow
def test_one_file_under_two_contracts_has_two_names_and_the_difference_is_shown(
    evaluate, in_process, monkeypatch
):
    monkeypatch.setattr(scenarios, "DURATION_S", 0.1)
    printed, page = evaluate(*[SHIPPED_POLICY] * 2, "--contract", "action_sign=-1", "--episodes", 1)
    for name in (f"A: {SHIPPED_POLICY} with action_sign=-1", f"B: {SHIPPED_POLICY}"):
        assert f"{name}\n" in printed and f"<th>{name}</th>" in page
    assert "<td>action_sign</td><td>-1</td><td>1</td>" in page and "<td>rate_hz" not in page


@pytest.fixture
def in_process(monkeypatch):
    """Spares the start of a worker."""
    context = SimpleNamespace(Pool=lambda count, *_: ThreadPool(count))
    monkeypatch.setattr(workers.multiprocessing, "get_context", lambda _: context)


@pytest.fixture
def controller(tmp_path):
    def write(text):
        (tmp_path / "mine.py").write_text(text)
        return tmp_path / "mine.py"

    return write


@pytest.mark.slow
def test_a_torque_is_compared_with_a_swing_up_only_by_what_both_have(
    evaluate, controller, in_process, monkeypatch
):
    monkeypatch.setattr(scenarios, "SWING_UP_S", 7)
    torque = controller(
        "CONTRACT = {'action': 'torque', 'rate_hz': 125}\n"
        "control = lambda s: sum(k * x for k, x in zip((2.145, 0.28, 0.175, 0.116), s))"
    )
    table = torque.with_name("rates.csv")
    printed, page = evaluate(
        torque, EXAMPLES / "swing_up.py", "--episodes", 2, "--json", "--csv", table
    )

    result = json.loads(printed)
    pushing, swinging = result["policies"]
    assert pushing["mixes"]["everyday"]["rate"] == swinging["mixes"]["everyday"]["rate"] == 1
    assert pushing["sweeps"]["lag_s"] is pushing["from_hanging"] is None
    assert swinging["sweeps"]["lag_s"] and result["swing_up_difference"] is None
    assert swinging["from_hanging"]["success"]["rate"] == 1
    assert 0.5 < swinging["from_hanging"]["median_s"] < 4
    assert swinging["sweeps"]["tilt_rad"][-1]["rate"] == 0  # it gets up again, but it fell
    assert "B gets the pole up in 1 of 1 starts" in page and "does not rank them" in page
    assert "which a torque action does not use" in page and "Servo lag (B: swing_up.py)" in page

    rows = list(csv.DictReader(table.read_text().splitlines()))
    only_b = {row["condition"] for row in rows} - {
        row["condition"] for row in rows if row["label"] == "A"
    }
    assert only_b == {"from hanging", "servo lag", "servo gain"}
    assert list(rows[0].values())[2:] == ["everyday", "", "", "2", "2", "1", "0.3424", "1"]
    *_, widest = (row for row in rows if row["condition"] == "start angle")
    assert float(widest["level"]) == pytest.approx(
        math.degrees(result["levels"]["tilt_rad"][-1]), abs=0.01
    )
    assert (widest["label"], widest["unit"], widest["successes"]) == ("B", "deg", "0")


def test_a_forgotten_on_rig_spares_the_table_of_trials(evaluate, tmp_path):
    trials = tmp_path / "trials.csv"
    trials.write_text("trial,label\n1,A\n")
    with pytest.raises(RipError, match=r"would be overwritten.*--on-rig"):
        evaluate("--csv", trials)
    assert trials.read_text() == "trial,label\n1,A\n"


def test_a_controller_gets_the_rig_and_a_fresh_state_and_its_mistake_is_named(
    evaluate, controller, in_process, tmp_path
):
    (rig := tmp_path / "rig.yaml").write_text("motor: {model: XM430-W350}")
    text = (
        "steps = []\n"
        "def prepare(rig): assert rig.motor.model == 'XM430-W350'\n"
        "def control(s):\n"
        "    steps.append(s.time_s); assert steps == sorted(steps)\n"
        "    return {}"
    )
    printed, _ = evaluate(controller(text.format(0)), "--rig", rig, "--episodes", 1)
    assert "0 % (" in printed and "rip check" in printed and "rip train" not in printed
    runner._loaded.clear()
    with pytest.raises(RipError, match=r"\Amine.py, line 5: ZeroDivisionError.* 0.10 s after"):
        evaluate(controller(text.format("0 / (s.time_s < 0.1)")), "--rig", rig)


def test_where_the_shipped_policy_fails_the_advice_is_to_train(evaluate, in_process, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text(
        "safety: {max_speed_rad_s: 0.5}\nmotor: {velocity_i_gain: 50}"
    )
    printed, page = evaluate(SHIPPED_POLICY, "--rig", rig, "--episodes", 2)
    assert RETRAINING_ADVICE in printed and "rip identify" in page and "verdict bad" in page


def test_of_three_policies_every_pair_is_compared(evaluate, controller, in_process, monkeypatch):
    monkeypatch.setattr(scenarios, "DURATION_S", 0.8)
    idle = controller("CONTRACT = {'rate_hz': 50}\ncontrol = lambda s: 0")
    printed, page = evaluate(idle, SHIPPED_POLICY, idle, "--episodes", 5, "--json")
    pairs = json.loads(printed)["differences"]
    assert {p["first"] + p["second"]: p["real"] for p in pairs} == {"AB": 1, "AC": 0, "BC": 1}
    assert f"B: {SHIPPED_POLICY} is best" in page and "cannot separate A and C" in page


def test_a_missing_policy_is_one_line(evaluate, tmp_path):
    with pytest.raises(RipError, match=r"\A.*none\.onnx.*\Z"):
        evaluate(tmp_path / "none.onnx")


def test_intervals_are_wilsons():
    success = Success.of([True] * 20)
    assert (success.low, success.high) == pytest.approx((20 / (20 + 1.96**2), 1), abs=1e-4)


@pytest.mark.parametrize(
    ("only_first", "only_second", "p_value", "real"),
    [(0, 0, 1, False), (5, 0, 2 / 32, False), (0, 6, 2 / 64, True), (9, 9, 1, False)],
)
def test_only_the_episodes_that_split_two_policies_count(only_first, only_second, p_value, real):
    agreed = [True, False] * 40
    first = agreed + [True] * only_first + [False] * only_second
    second = agreed + [False] * only_first + [True] * only_second
    assert Difference.of(first, second) == Difference(
        only_first, only_second, pytest.approx(p_value), real
    )
