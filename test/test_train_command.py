import json
import math
import re
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

jax = pytest.importorskip("jax")

from bench.one_policy import as_if_known, random_world  # noqa: E402
from bench.training import TrainingRun, summary_row  # noqa: E402
from rip_bringup.assets import SHIPPED_POLICY  # noqa: E402
from rip_cli.main import build_parser  # noqa: E402
from rip_common.errors import RipError  # noqa: E402
from rip_common.rig import Rig, ServoConfig  # noqa: E402
from rip_lab.evaluation.scenarios import varied  # noqa: E402
from rip_lab.reward import EPISODE_STEPS  # noqa: E402
from rip_lab.swing_up import task  # noqa: E402
from rip_lab.training import (  # noqa: E402
    dagger,
    latent_network,
    methods,
    mso,
    network,
    population,
    refine,
)
from rip_lab.training.config import TrainingConfig  # noqa: E402
from rip_lab.training.costs import HORIZON_TICKS  # noqa: E402
from rip_lab.training.learning_curves import learning_curves  # noqa: E402
from rip_lab.training.methods import Training  # noqa: E402
from rip_lab.training.problem import TrainingProblem  # noqa: E402
from rip_lab.trial import Conditions, Trials  # noqa: E402
from rip_lab.twin.score import score  # noqa: E402
from rip_policy.model import OnnxPolicy, load_policy  # noqa: E402

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def cloning():
    """One run of DAgger for the reference rig, and its checkpoints."""
    training = Training(Rig(), method="dagger")
    return training, list(training)


@pytest.fixture(scope="module")
def nominal_policy(cloning):
    training, history = cloning
    return training.policy_of(history[-1].network)


@pytest.fixture
def train(capsys):
    """In this process, so that the tests share one compilation."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    handlers = {number: signal.getsignal(number) for number in numbers}

    def run(*words):
        arguments = build_parser()[0].parse_args(["train", "--json", *map(str, words)])
        return arguments.run(arguments), json.loads(capsys.readouterr().out)

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@slow
def test_the_default_method_writes_one_checked_file_and_keeps_the_one_before(train, tmp_path):
    out = tmp_path / "policy.onnx"
    out.write_bytes(SHIPPED_POLICY.read_bytes())
    code, result = train("--out", out, "--iterations", 30)

    assert code == 0 and result["policy"] == str(out)
    assert result["check"]["recovery_rad"] > math.radians(24)
    assert result["check"]["delay_margin_s"] > 0.09
    assert result["check"]["arm_error_rad"] < math.radians(8)  # cloning alone leaves over 15°
    model, policy = onnx.load(out), load_policy(out)
    assert (model.ir_version, model.opset_import[0].version) == (6, 11)
    assert policy.contract.holds_arm and policy.observation.size == 28
    record = json.loads(policy.metadata["rip.training"])
    assert record["rig"] == "the reference rig"
    assert record["ranges"]["imu_delay_s"][1] == policy.contract.trained_delay_s
    assert "rip.pairs" in policy.metadata
    page = (out.parent / "policy.training.html").read_text()
    assert "refining" in page and page.count("Good: ") == 3
    assert Path(result["kept"]).read_bytes() == SHIPPED_POLICY.read_bytes()


@slow
def test_learning_curves_are_of_the_policy_alone_on_fixed_episodes(cloning):
    training, history = cloning
    cost, kept_up, _ = (plot.series[0].y for plot in learning_curves(training, history))
    # The expert drives the first iteration's own episodes, and keeps nearly all of them up.
    assert kept_up[0] < 10 and kept_up[-1] > 85 and cost[-1] < cost[0] / 4

    unchanged = learning_curves(training, [history[-1]] * 3)[0].series[0].y
    assert unchanged[1:] == [cost[-1]] * 3


@slow
def test_the_same_seed_gives_the_same_weights_and_the_export_the_same_actions(monkeypatch):
    monkeypatch.setattr(dagger, "ITERATIONS", 2)
    training = Training(Rig(), iterations=2)
    first, again, other = (
        list(each)[-1].network
        for each in (training, training, Training(Rig(), seed=1, iterations=2))
    )
    assert methods.model_of(first) == methods.model_of(again) != methods.model_of(other)
    observations = np.random.default_rng(0).uniform(-1, 1, (50, 28)).astype(np.float32)
    observations *= np.geomspace(0.001, 1, 50, dtype=np.float32)[:, None]
    np.testing.assert_allclose(
        training.policy_of(first).answers(observations),
        network.action_of(first, observations.T),
        rtol=2e-3,
        atol=2e-4,
    )


@slow
def test_the_weights_of_the_cost_in_force_change_the_policy(cloning):
    def refined(**cost):
        problem = Training(Rig(), config=TrainingConfig(cost=cost)).problem(0)
        return list(refine.train(problem, cloning[1][-1].network, 8))[-1].network

    episodes = cloning[0].problem(1).draw(HORIZON_TICKS, 64)
    usual, loose = (
        score(jax.tree_util.Partial(network.action_of, each), *episodes).last_arm_error_rad
        for each in (refined(), refined(arm=0))
    )
    assert np.median(usual) < 0.8 * np.median(loose)


@slow
def test_a_config_sets_the_contract_and_the_size_and_is_stored_in_the_policy(
    train, tmp_path, monkeypatch
):
    config = tmp_path / "train.yaml"
    config.write_text(
        "method: dagger\nseed: 3\nnetwork: {hidden_pairs: 4}\nranges: {imu_delay_s: [0, 0.01]}\n"
        "contract: {observation: 'arm,pole,arm_rate,pole_rate', rate_hz: 50}"
    )
    for search in ("recovery_angle_rad", "delay_margin_s"):
        monkeypatch.setattr(Trials, search, lambda _: 0.1)
    code, result = train("--config", config, "--seed", 4, "--out", tmp_path / "policy.onnx")

    assert code == 0 and result["check"]["balances"]
    policy = load_policy(tmp_path / "policy.onnx")
    assert (policy.observation.size, policy.contract.rate_hz) == (4, 50)
    assert onnx.load(tmp_path / "policy.onnx").graph.initializer[2].dims[0] == 2 * 4 + 1
    stored = json.loads(policy.metadata["rip.training"])["config"]
    assert stored["seed"] == 4 and stored["ranges"]["imu_delay_s"] == [0, 0.01]


def test_a_folded_latent_model_gives_the_actions_of_the_network_that_was_trained(cloning):
    random = np.random.default_rng(0)
    trained = latent_network.with_latent(cloning[1][-1].network, random)
    trained = trained._replace(
        weights=jax.tree.map(
            lambda each: each + random.normal(0, 0.01, each.shape), trained.weights
        )
    )
    model = latent_network.as_latent_model(trained, np.outer([-2, 2], np.ones(8)))
    stored = cloning[0].policy_of(latent_network.for_reference_rig(trained))
    latent, observations = random.uniform(-1, 1, 8), random.uniform(-0.1, 0.1, (20, 28))
    wanted = network.as_function(*latent_network.at_latents(trained, latent[:, None]))
    folded = OnnxPolicy(model.folded(stored.file, latent))
    actions = np.clip([folded.answers(observations), wanted(observations.T)], -1, 1)
    np.testing.assert_allclose(*actions, atol=2e-4)


@slow
def test_the_search_of_a_round_raises_the_gain_of_a_policy_that_is_too_weak(cloning):
    random, rigs = np.random.default_rng(0), [population.reference_rig()] * 16
    trained = latent_network.with_latent(cloning[1][-1].network, random)
    episodes, noises = mso._draw(rigs, random), [cloning[0].problem(0).draw(HORIZON_TICKS, 64)[1]]
    believed, offsets = np.zeros((16, 8)), np.zeros((16, 3))
    believed[:, 1] = 0.5  # a coupling that is too high, and so a gain that is too low
    for _ in range(3):
        offsets = mso._search(
            trained, TrainingConfig().cost, episodes, noises, believed, offsets, random
        )
    assert offsets[:, 0].mean() > 0.15 > abs(offsets[:, 1:].mean())


def test_the_network_and_its_gradient_ask_a_gpu_for_full_precision():
    untrained = Training(Rig()).problem(0).initial_network()
    gradient = jax.grad(lambda each: network.action_of(each, jax.numpy.ones((28, 2))).sum())
    products = re.findall(r"dot_general.*", jax.jit(gradient).lower(untrained).as_text())
    assert products and all("HIGHEST" in each for each in products)


def test_the_benchmarks_median_counts_the_seeds_that_never_reach_the_goal():
    runs = [TrainingRun(reached_s) for reached_s in (1.0, 2.0, 9.0, math.inf, math.inf)]
    assert summary_row("ppo", runs)[2:4] == ["3 of 5", "9.0 s (1.0 s to never)"]


@slow
@pytest.mark.parametrize(
    "measured",
    [
        {"natural_frequency_rad_s": 13, "coupling": 3.5, "servo_lag_s": 0.06, "imu_delay_s": 0.01},
        {"natural_frequency_rad_s": 5.4, "coupling": 0.2, "servo_delay_s": 0.02},
    ],
)
def test_a_policy_for_an_identified_rig_holds_it_still_where_the_nominal_one_cannot(
    measured, nominal_policy
):
    rig, start = varied(Rig(), **measured), Conditions(math.radians(3))
    policies = Training(rig, method="dagger").run(), nominal_policy
    own, nominal = (Trials(policy, rig).run(start) for policy in policies)
    assert own.balanced and own.tilt_rms_rad < math.radians(1)
    assert not nominal.balanced or nominal.tilt_rms_rad > 2 * own.tilt_rms_rad


@slow
def test_a_policy_for_a_w350_recovers_from_what_that_servo_allows():
    rig = Rig(motor=ServoConfig(model="XM430-W350"))
    trials = Trials(Training(rig, method="dagger").run(), rig)
    assert trials.either_way(Conditions(math.radians(17), duration_s=3)).balanced
    assert not trials.run(Conditions(math.radians(23), duration_s=3)).balanced


@slow
def test_refining_that_diverges_goes_back_and_ends_with_a_policy_that_balances():
    rig = as_if_known(random_world(5008))  # a short pole on a slow, late W350
    trials = Trials(Training(rig, seed=2).run(), rig)
    assert trials.either_way(Conditions(math.radians(10), duration_s=5)).balanced


@slow
def test_ppo_learns_the_published_recipe_from_scratch():
    training = Training(Rig(), "published", "ppo", iterations=70)
    history = list(training)
    episodes = TrainingProblem(training.ranges, np.random.default_rng(1)).draw(EPISODE_STEPS, 64)
    first, last = (
        score(jax.tree_util.Partial(network.action_of, history[end].network), *episodes)
        for end in (0, -1)
    )
    assert first.fell.mean() > 0.9
    assert last.returns.mean() > 2460 and not last.fell.any()
    assert not training.contract.holds_arm


@slow
def test_ctrl_c_keeps_what_was_learned_and_the_file_that_was_there(
    train, cloning, tmp_path, monkeypatch
):
    def interrupted(config, iterations):
        for iteration, checkpoint in enumerate(cloning[1]):
            if iteration == 8:
                signal.raise_signal(signal.SIGINT)
            yield checkpoint

    monkeypatch.setitem(methods.METHODS, "dagger", methods.Method(interrupted, 1000))
    for search in ("recovery_angle_rad", "delay_margin_s"):  # slow, and no part of the verdict
        monkeypatch.setattr(Trials, search, lambda _: 0.1)
    out = tmp_path / "policy.onnx"
    out.write_bytes(b"yesterday's")
    code, result = train("--out", out, "--method", "dagger")

    assert code == 130 and result["check"]["balances"]
    assert out.read_bytes() == b"yesterday's"
    assert load_policy(tmp_path / "policy.unfinished.onnx").contract.holds_arm


@slow
def test_a_policy_that_falls_is_not_written_where_it_would_be_run(train, tmp_path):
    rig = tmp_path / "rig.yaml"
    rig.write_text("motor: {velocity_p_gain: 1, velocity_i_gain: 1}")
    code, result = train(
        "--out", tmp_path / "new" / "policy.onnx", "--rig", rig, "--method", "dagger"
    )
    assert code == 1 and not result["check"]["balances"]
    assert [path.name for path in tmp_path.rglob("*.onnx")] == ["policy.failed.onnx"]


@pytest.mark.parametrize(
    ("out", "cause"),
    [("rig.yaml", "overwrite"), (".", "folder"), ("rig.yaml/a.onnx", "Cannot write")],
)
def test_a_bad_destination_is_refused_before_training(train, tmp_path, out, cause):
    (tmp_path / "rig.yaml").write_text("name: mine")
    with pytest.raises(RipError, match=cause):
        train("--out", tmp_path / out)


@slow
def test_the_task_swing_up_writes_one_policy_that_does_both(train, tmp_path, monkeypatch):
    monkeypatch.setattr(task, "_SEARCH", task._SEARCH._replace(iterations=1))
    code, result = train("--task", "swing-up", "--method", "dagger", "--out", tmp_path / "p.onnx")
    assert code == 0
    assert result["check"]["swing_up_s"] < 2
    assert load_policy(tmp_path / "p.onnx").contract.swings_up


@pytest.mark.parametrize(
    ("config", "message"),
    [({"contract": {"rate_hz": 50}}, "contract.rate_hz"), ({"method": "ppo"}, "holds the arm")],
)
def test_the_task_swing_up_refuses_what_it_cannot_join(config, message):
    with pytest.raises(RipError, match=message):
        task.SwingUpTraining(Rig(), TrainingConfig(**config))
