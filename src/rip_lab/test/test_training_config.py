import json

import pytest

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_lab.training.config import TrainingConfig, load_config
from rip_lab.training.config_text import as_text, as_values
from rip_lab.twin.randomisation import RANGE_DESCRIPTIONS
from rip_lab.twin.ranges import ranges_for


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "train.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "train.yaml")

    return loaded


def test_the_printed_defaults_explain_every_range_and_read_back_as_the_defaults(load):
    text = as_text(TrainingConfig(), Rig())
    assert all(f"{key}: " in text and about in text for key, about in RANGE_DESCRIPTIONS.items())
    windows = text.replace("\n", "\r\n")
    for saved in (text, windows.encode("utf-8-sig"), windows.encode("utf-16"), ""):
        assert as_values(load(saved), Rig()) == as_values(TrainingConfig(), Rig())


@pytest.mark.parametrize(
    "text",
    [
        "{randomisation_width: 0.5, ranges: {servo_gain: [0.7, 1.2]}, cost: {arm: 1}}",
        "{method: ppo, preset: published, reward: {pole: 4}}",
        "contract: {observation: 'arm,pole,arm_rate,pole_rate', rate_hz: 50}",
    ],
)
def test_the_stored_config_gives_the_same_ranges_and_weights(load, text):
    config = load(text)
    stored = load(json.dumps(as_values(config, Rig())))
    assert stored.ranges_for(Rig()) == config.ranges_for(Rig())
    assert (stored.cost, stored.reward) == (config.cost, config.reward)


def test_a_range_replaces_the_rigs_and_the_width_scales_them_all(load):
    ranges = load("ranges: {imu_delay_s: 0.03}").ranges_for(Rig())
    assert ranges.imu_delay_s == (0.03, 0.03)
    assert ranges.servo_gain == ranges_for(Rig()).servo_gain

    none, double = (load(f"randomisation_width: {each}").ranges_for(Rig()) for each in (0, 2))
    assert none.frequency_scale == (1, 1) and none.loop_lag_s == (Rig().servo_lag_s,) * 2
    assert none.pole_bias_rad == 0 and none.velocity_loop_share == 1
    assert double.arm_length_scale == pytest.approx((0.81, 1.21))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reward: {pole: 200}", "'reward' would have no effect.*follows 'cost'"),
        ("{method: dagger, cost: {tilt: 2}}", "follows 'expert'"),
        ("ranges: {servo_gian: 1}", "Did you mean 'ranges.servo_gain'"),
        ("ranges: {servo_gain: [1.2, 0.8]}", r"\[low, high\], within"),
        ("ranges: {imu_delay_s: 20}", "within 0 to 0.25"),
        ("contract: {observation: 'arm,arm_rate'}", "which way the pole leans"),
        ("network: {hidden_pairs: 100000}", "hidden_pairs"),
        ("{method: mso, randomisation_width: 2}", "ranges of its own"),
        ("- 1", "not a training config"),
        ("version: 2", "Update rip"),
    ],
)
def test_a_setting_that_is_wrong_or_would_do_nothing_is_refused(load, text, cause):
    with pytest.raises(RipError, match=cause):
        load(text).ranges_for(Rig())
