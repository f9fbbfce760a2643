"""The steps of `rip evaluate --on-rig`: the policies take turns, and each trial is kept."""

import datetime
import logging
import math
import shutil
from collections.abc import Sequence
from functools import partial

from rip_cli.trials.sitting import NOTICE, Sitting
from rip_common.rig import Rig
from rip_common.tick import Ticks
from rip_lab.evaluation.labels import label_of
from rip_lab.evaluation.on_rig.journal import Journal, PolicyIdentity
from rip_lab.evaluation.on_rig.records import Outcome, TrialRecord
from rip_lab.evaluation.on_rig.schedule import Schedule, whose_turn
from rip_lab.evaluation.runner import PolicyUnderTest
from rip_policy.ready import PolicyRequest, ReadyPolicy
from rip_telemetry.recording import RunInfo, StateChange, write_recording

log = logging.getLogger(__name__)

_TRIAL_TIME = 62  # in the pole's time constants, roughly


def load(tested: PolicyUnderTest, rig: Rig) -> ReadyPolicy:
    handedness = rig.handedness(use_mock_hardware=False)
    ready = ReadyPolicy.load(PolicyRequest(tested.path, [*tested.overrides], rig, handedness))
    if ready.contract.action == "torque":
        rig.servo_model.spec.require_current_mode()
    return ready


def identity(tested: PolicyUnderTest, ready: ReadyPolicy) -> PolicyIdentity:
    contract = ready.contract.model_dump(mode="json")
    return PolicyIdentity(name=str(tested), sha256=ready.policy.sha256, contract=contract)


def notice(rig: Rig, trials: int) -> str:
    minutes = math.ceil(trials * _TRIAL_TIME / rig.mechanics().natural_frequency_rad_s / 60)
    return f"{trials} trial{'s' * (trials > 1)} will take about {minutes} min. {NOTICE}"


def run_info(rig: Rig, ready: ReadyPolicy) -> RunInfo:
    urdf = rig.robot_description(use_mock_hardware=False)
    return RunInfo(rig.model_dump_json(exclude_defaults=True), urdf, **ready.info)  # type: ignore[arg-type]


def run_trials(
    sitting: Sitting, rig: Rig, policies: Sequence[ReadyPolicy], journal: Journal, total: int
) -> None:
    """Goes on from the journal's last trial, until it has `total`."""
    schedule, runner = Schedule(rig), sitting.runner

    def keep(trial: int, record: TrialRecord, ticks: Ticks, states: list[StateChange]) -> None:
        ready, path = policies[record.policy], journal.recording_path(trial, record.policy)
        shutil.rmtree(path, ignore_errors=True)  # of a trial that never reached the journal
        write_recording(path, ticks, states, run_info(rig, ready))
        journal.add(record)
        ready.policy.start_afresh()

    first = whose_turn(len(journal.trials), len(policies))
    sitting.connect([*policies[first:], *policies[:first]])
    for trial in range(len(journal.trials), total):
        place = whose_turn(trial, len(policies))
        ready, challenge = policies[place], schedule.next_challenge(journal.outcomes_of(place))
        started = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        outcome = sitting.trial(
            ready,
            partial(
                runner.run,
                actor=ready.actor,
                everyday_tilt_rad=schedule.everyday_tilt_rad,
                challenge=challenge,
            ),
        )
        record = TrialRecord(policy=place, started=started, outcome=outcome)
        sitting.meanwhile(
            partial(keep, trial, record, runner.ticks(sitting.loop), runner.states[:])
        )
        log.info(f"Trial {trial + 1} of {total}, {label_of(place)}: {_in_words(outcome)}")


def _in_words(outcome: Outcome) -> str:
    test = outcome.challenge.in_words()
    result = "it stood" if outcome.withstood else "it failed at"
    return f"{'success' if outcome.success else 'no success'}, and {result} {test}."
