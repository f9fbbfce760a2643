"""`rip evaluate --on-rig`, on the mock devices in lockstep."""

import csv
import json
import math
import random
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from scipy import stats

from lockstep_rig import is_stopped, lockstep_rig
from lockstep_trials import as_the_devices, run_command
from rip_bringup.assets import SHIPPED_POLICY
from rip_cli.main import build_parser
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.signals import State
from rip_lab import workers
from rip_lab.evaluation import statistics
from rip_lab.evaluation.on_rig import records, results
from rip_lab.evaluation.on_rig.journal import Journal, PolicyIdentity
from rip_lab.evaluation.on_rig.records import Outcome, TrialRecord
from rip_lab.evaluation.on_rig.schedule import Schedule, whose_turn
from rip_lab.recording import read_recording
from rip_sim.world import World

TORQUE = (
    "CONTRACT = {'action': 'torque', 'rate_hz': 125}\n"
    "control = lambda s: sum(k * x for k, x in zip((2.145, 0.28, 0.175, 0.116), s))"
)


@pytest.fixture
def world(monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "worker_pool", lambda *_: ThreadPool(1))
    monkeypatch.setattr(records, "PREDICTED_TRIALS", 0)
    monkeypatch.chdir(tmp_path)
    with as_the_devices(World()) as world:
        yield world


def on_rig(*words):
    return run_command("evaluate", *words, "--on-rig")


@pytest.mark.slow
def test_trials_wait_for_a_hot_servo_and_go_on_after_a_fault(
    world, tmp_path, capsys, caplog, monkeypatch
):
    (tmp_path / "=push.py").write_text(TORQUE)
    table, words = tmp_path / "trials.csv", (SHIPPED_POLICY, "=push.py", "--trials", 1, "--json")
    moved_while_hot = []

    def block_the_second_trial():
        moved_while_hot.append("hot-servo" in world.faults and abs(world.plant.arm_rad) > 0.01)
        if table.exists() and "arm-blocked" not in world.faults:
            world.inject("arm-blocked", 100)

    world.inject("hot-servo", 2)
    world.wants_stop = block_the_second_trial
    with pytest.raises(RipError, match="blocked"):
        on_rig(*words)
    assert "75 °C" in caplog.text and not any(moved_while_hot) and is_stopped(world)
    first_row = table.read_text().splitlines()[1]

    world.clear_faults()
    world.wants_stop = lambda: False
    monkeypatch.setattr(records, "PREDICTED_TRIALS", 1)
    assert on_rig(*words) == 0
    assert is_stopped(world) and table.read_text().splitlines()[1] == first_row
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row["policy"], row["success"]) for row in rows] == [
        (str(SHIPPED_POLICY), "1"),
        ("./=push.py", "1"),
    ]
    for row in rows:
        ticks = read_recording(tmp_path / row["recording"]).ticks
        assert (np.cos(ticks["pole_rad"][[0, -1]]) < -0.99).all()
        assert (ticks["state"] == State.BALANCING).sum() > 1000
        assert float(row["duration_s"]) < 12
    shipped = json.loads(capsys.readouterr().out)["policies"][0]
    measured, predicted = (
        shipped[key]["effort_rad_s"]["value"] for key in ("measured", "predicted")
    )
    assert measured == pytest.approx(predicted, rel=0.3) and measured != predicted
    assert "These trials support" in (tmp_path / "evaluation.html").read_text()


def test_a_stop_ends_a_trial_which_is_then_not_kept(world, tmp_path):
    world.wants_stop = lambda: abs(world.plant.arm_rad) > 0.3
    with pytest.raises(KeyboardInterrupt):
        on_rig(SHIPPED_POLICY)
    assert is_stopped(world) and not list(tmp_path.iterdir())


def test_added_delay_holds_back_goals_but_never_a_stop():
    with lockstep_rig() as rig:
        rig.run(0.02)
        rig.loop.delay_commands(0.05)
        rig.controller.probe(lambda *_: 1.0)
        ticks = rig.run(0.1)
        first_s = ticks["time_s"][ticks["goal_velocity"] != 0][0]
        assert first_s - ticks["time_s"][0] == pytest.approx(0.05, abs=0.004)
        rig.controller.end_manoeuvre()
        rig.run(0.01)
        assert rig.is_stopped()


def outcomes(count, recovery_rad, delay_s, seed=0):
    """Of a policy with these margins, give or take 2 % from trial to trial."""
    schedule, draw, found = Schedule(Rig()), random.Random(seed).gauss, []
    for _ in range(count):
        challenge = schedule.next_challenge(found)
        margin = recovery_rad if challenge.margin == "recovery" else delay_s
        figures = {"steady_tilt_rad": draw(0.003, 0.0005), "effort_rad_s": draw(0.5, 0.05)}
        found.append(
            Outcome(
                **figures,
                success=True,
                swing_up_s=1,
                response_rad=(),
                challenge=challenge,
                withstood=challenge.level < margin * draw(1, 0.02),
                duration_s=8,
                longest_gap_s=0.002,
                temperature_c=None,
            )
        )
    return found


@pytest.mark.parametrize(("recovery_rad", "delay_s"), [(0.2, 0.04), (0.43, 0.12), (0.5, 0.17)])
def test_ten_trials_find_both_margins_and_bracket_them(recovery_rad, delay_s):
    found = outcomes(10, recovery_rad, delay_s)
    for measure, truth in ((results.RECOVERY, recovery_rad), (results.DELAY, delay_s)):
        figure = results.figure_of(measure, found, Schedule(Rig()))
        assert figure.value == pytest.approx(truth, rel=0.1) and figure.low < truth < figure.high


def test_a_margin_that_was_never_reached_is_only_bounded():
    found = outcomes(4, math.inf, 0)
    words = [
        results.figure_of(each, found, Schedule(Rig())).in_words(each)
        for each in (results.RECOVERY, results.DELAY)
    ]
    assert words[0].startswith("at least ") and words[1].startswith("under ")


@pytest.mark.parametrize(("count", "expected"), [(2, set()), (14, {(0, 2), (1, 2)})])
def test_only_a_real_difference_with_enough_trials_is_supported(count, expected):
    trials = [outcomes(count, 0.43, delay_s, n) for n, delay_s in enumerate((0.12, 0.12, 0.05))]
    supported = [
        each
        for each in results.contrasts(trials, [False] * 3, Schedule(Rig()))
        if each.is_supported
    ]
    assert {(each.better, each.worse) for each in supported} == expected
    assert all(each.measure == "delay_margin_s" for each in supported)


def test_the_tests_agree_with_scipys():
    first, second = [1.0, 1.4, 0.9, 1.2], [1.5, 2.4, 1.9]
    welch = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert statistics.welch_p_value(first, second) == pytest.approx(welch)
    interval = stats.ttest_1samp(first, 0).confidence_interval()
    assert statistics.mean_interval(first)[1:] == pytest.approx(tuple(interval))
    fisher = stats.fisher_exact([[9, 1], [3, 5]])[1]
    assert statistics.fisher_p_value([1] * 9 + [0], [1] * 3 + [0] * 5) == pytest.approx(fisher)
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize("policies", [2, 3, 5])
def test_the_turns_give_every_policy_the_same_mean_place(policies):
    turns = np.array([whose_turn(trial, policies) for trial in range(4 * policies)])
    assert len({np.flatnonzero(turns == each).mean() for each in range(policies)}) == 1


def test_another_experiment_or_an_edited_table_is_never_overwritten(tmp_path):
    path, ours = tmp_path / "t.csv", [PolicyIdentity(name="a.onnx", sha256="1", contract={})]
    Journal(path, Rig(), ours).add(TrialRecord(policy=0, started="", outcome=outcomes(1, 1, 1)[0]))
    assert len(Journal(path, Rig().with_ports("/a", "/b"), ours).trials) == 1
    with pytest.raises(RipError, match="other policies"):
        Journal(path, Rig(), [ours[0].model_copy(update={"sha256": "2"})])
    with pytest.raises(RipError, match="rig file has changed"):
        Journal(path, Rig(motor={"velocity_i_gain": 900}), ours)
    path.write_text(path.read_text() + "my notes\n")
    with pytest.raises(RipError, match="would be overwritten"):
        Journal(path, Rig(), ours)


@pytest.mark.parametrize("words", [("--trials", "3"), ("--on-rig", "--episodes", "3")])
def test_a_flag_of_the_other_kind_of_evaluation_is_refused(words):
    arguments = build_parser()[0].parse_args(["evaluate", str(SHIPPED_POLICY), *words])
    with pytest.raises(RipError, match="does not apply"):
        arguments.run(arguments)
