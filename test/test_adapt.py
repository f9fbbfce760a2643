"""`rip adapt`: its search, its verdict, and the command on mock devices in lockstep."""

import json

import numpy as np
import pytest

from lockstep_rig import is_stopped
from lockstep_trials import as_the_devices, run_command
from policy_samples import RSL_RL
from rip_bringup.assets import SHIPPED_POLICY
from rip_cli.trials import adapting
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.rig_file import load_rig, update_rig_file
from rip_lab.adaptation import FALL_LOSS, OffsetSearch, judge
from rip_policy.latent_model import LatentModel
from rip_policy.model import load_policy
from rip_sim.world import World


@pytest.fixture
def rig_file(tmp_path):
    (path := tmp_path / "rig.yaml").write_text("name: mine  # a comment\n")
    return path


@pytest.mark.slow
def test_a_confirmed_gain_goes_into_the_rig_file(rig_file, monkeypatch, capsys):
    """It starts from an offset that suits another rig, and is offered a better one."""
    model, poor = LatentModel.of(load_policy(SHIPPED_POLICY)), (0.0, 1.0, -0.6)
    update_rig_file(rig_file, {"adapted": model.adapted(Rig(), poor).model_dump()})
    monkeypatch.setattr(adapting, "MOST_S", 0)
    monkeypatch.setattr(OffsetSearch, "best_offset", lambda _: (0.0, 0.1, 0.0))
    with as_the_devices(World()) as world:
        assert run_command("adapt", "--rig", rig_file, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    first, _, *confirming = (tuple(each["offset"]) for each in result["trials"])
    assert first == poor and confirming == [(0, 0.1, 0), poor]
    assert result["saved"] and result["cost_after"] < 0.9 * result["cost_before"]
    assert load_rig(rig_file).adapted.offset == (0, 0.1, 0) and "a comment" in rig_file.read_text()
    assert is_stopped(world) and np.cos(world.plant.pole_rad) < -0.99


def test_a_stop_or_an_ordinary_policy_leaves_the_rig_file_alone(rig_file):
    before = rig_file.read_text()
    with as_the_devices(World()) as world:
        with pytest.raises(RipError, match="no latent"):
            run_command("adapt", "--rig", rig_file, "--policy", RSL_RL)
        assert world.time_s == 0
        world.wants_stop = lambda: abs(world.plant.arm_rad) > 0.3
        with pytest.raises(KeyboardInterrupt):
            run_command("adapt", "--rig", rig_file)
    assert is_stopped(world) and rig_file.read_text() == before


def searched(losses_at):
    search = OffsetSearch((0, 0, 0))
    for _ in range(6):
        offset = search.next_offset()
        search.add(offset, losses_at(offset))
    return search.best_offset()


def test_six_noisy_scores_find_most_of_the_gain():
    """The best offsets are about those for a weight, a stiff bearing and a loose horn."""
    noise = np.random.default_rng(0)

    def share_left(best):
        def loss(offset):
            return np.subtract(offset, best) ** 2 @ (0.7, 1.5, 1.0)

        found = searched(lambda offset: loss(offset) - 3 + noise.normal(0, 0.06, 4))
        return loss(found) / loss((0, 0, 0))

    bests = [(0.6, -0.2, 0.2), (-0.2, -0.2, 0.55), (-0.3, -0.3, -0.1)]
    assert np.mean([share_left(best) for best in 5 * bests]) < 0.2


def test_a_pole_that_falls_is_offered_a_policy_that_stands_more_delay():
    found = searched(lambda offset: [-3] + [-3 if offset[1] > 0.4 else FALL_LOSS] * 3)
    assert found[1] > 0.4


STANDS, FALLS = (-3, -4, -3, -4), (-3, FALL_LOSS, -3, -4)


@pytest.mark.parametrize(
    ("before", "after", "conclusion"),
    [
        ([STANDS], [(-3.2, -4.3, -3.1, -4.2)], "better"),
        ([STANDS], [(-3.1, -6, -3.1, -4.1)], "better"),
        ([STANDS], [(-3.03, -4.02, -3.04, -4.03)], "nothing_to_gain"),
        ([STANDS], [(-4, -3.8, -2.8, -4)], "unconfirmed"),
        ([STANDS], [(-5, -6, -5, FALL_LOSS)], "unconfirmed"),
        ([FALLS], [(-3, -3, -3, -4)], "better"),
        ([FALLS, STANDS], [STANDS, STANDS], "unconfirmed"),
        ([FALLS], [(-3, FALL_LOSS, -3.5, -4)], "falls"),
    ],
)
def test_only_a_clear_gain_with_no_new_fall_is_kept(before, after, conclusion):
    assert judge(before, after) == conclusion
