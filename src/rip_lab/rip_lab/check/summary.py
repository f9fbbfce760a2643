"""An assessment as a table for people, and as one object for scripts."""

import math
from typing import Any

from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_lab.check.assessment import Assessment
from rip_lab.check.servo_reach import ServoReach
from rip_lab.check.verdict import fix_name, fix_overrides, found_flags, verdict
from rip_lab.margins import Margins, failure_in_words
from rip_lab.trial import MAX_RECOVERY_RAD, START_TILT_RAD
from rip_policy.contract import Contract
from rip_policy.metadata import as_overrides, read_pairs
from rip_policy.model import OnnxPolicy, is_trained_by_rip
from rip_policy.policy import Policy

_START = f"{math.degrees(START_TILT_RAD):g}°"


def as_text(result: Assessment) -> str:
    policy, contract, pairs = result.policy, result.contract, _recorded_pairs(result.policy)
    rows = {
        "Policy": f"{policy.path} (sha256 {policy.sha256[:12]})",
        **_signature_rows(policy),
        "Contract": _contract_text(result),
        "Pairs": f"{pairs} recorded, all reproduced" if pairs else "",
        "Inference": f"{result.inference_s * 1e6:.1f} µs (median), "
        f"{result.inference_s / contract.period_s:.1%} of a step",
        "Simulated on": result.description,
        "Mechanics": _mechanics_text(result.mechanics),
        "Encoder": _encoder_text(result.rig.imu.counts_per_turn),
        "Servo": _servo_text(result.rig),
        "Servo's reach": _reach_text(result.reach),
        "Servo's figures": _provenance_text(result.rig),
        "Unsettled, not used": ", ".join(_unsettled(result.rig)),
        "Handedness": _handedness_text(result),
        "Balances": _balance_text(result),
        "Swings up": _swing_up_text(result),
        "Mismatch": _mismatch_text(result),
    }
    if result.margins:
        note = ", with that put right" if result.fix else ""
        rows |= {label: text + note for label, text in result.margins.in_words().items()}
    table = [f"{label:<21}{text}" for label, text in rows.items() if text]
    return "\n".join([*table, "", verdict(result)])


def _encoder_text(counts: int | None) -> str:
    return f"{counts} counts a turn, with the driver's estimate of the rate" if counts else ""


def as_object(result: Assessment) -> dict[str, Any]:
    policy, fix, from_hanging = result.policy, result.fix, result.from_hanging
    return {
        "policy": str(policy.path),
        "sha256": policy.sha256,
        "signature": _signature_object(policy),
        "contract": result.contract.model_dump(mode="json"),
        "counts_per_turn": result.rig.imu.counts_per_turn,
        "recorded_pairs": _recorded_pairs(policy),
        "inference_s": result.inference_s,
        "rig": result.description,
        "natural_frequency": result.mechanics.natural_frequency_rad_s,
        "coupling": result.mechanics.coupling,
        "inertia_at_servo_kg_m2": result.mechanics.loaded_arm_inertia_kg_m2,
        "servo": result.rig.motor.model,
        "servo_reach_rad": result.reach.tilt_rad,
        "servo_swing_up_s": result.reach.swing_up_s,
        "servo_shortfall": result.reach.shortfall,
        "better_servos": result.reach.better_servos,
        "unsettled": _unsettled(result.rig),
        "hand": result.contract.hand,
        "rig_hand": result.mechanics.handedness,
        "mirrored": result.mirrored,
        "balances": result.balances,
        "up_s": result.outcome and result.outcome.up_s,
        "problem": result.outcome and result.outcome.problem,
        "swings_up": from_hanging and from_hanging.balanced,
        "swing_up_s": from_hanging and from_hanging.got_up_s,
        "found": found_flags(result),
        "mismatch": fix and {"name": fix_name(fix), "contract": fix_overrides(result, fix)},
        **(result.margins or Margins()).as_object(),
        "verdict": verdict(result),
    }


def _recorded_pairs(policy: Policy) -> int:
    return len(read_pairs(policy.metadata, policy.path)) if isinstance(policy, OnnxPolicy) else 0


def _signature_rows(policy: Policy) -> dict[str, str]:
    if not isinstance(policy, OnnxPolicy):
        return {}
    signature = policy.signature
    return {
        "Signature": f"{signature.observation} -> {signature.action}",
        "State": ", ".join(f"{state} <- {fed.name}" for state, fed in signature.states),
        "Unused": ", ".join(map(str, signature.ignored)),
    }


def _signature_object(policy: Policy) -> dict[str, Any] | None:
    if not isinstance(policy, OnnxPolicy):
        return None
    signature = policy.signature
    return {
        "observation": vars(signature.observation),
        "action": vars(signature.action),
        "states": [{"input": vars(a), "output": vars(b)} for a, b in signature.states],
        "unused": [vars(each) for each in signature.ignored],
    }


def _contract_text(result: Assessment) -> str:
    policy, contract = result.policy, result.policy.contract
    flags = ", and your flags" if policy.overrides else ""
    if not isinstance(policy, OnnxPolicy):
        return f"{contract.rate_hz:g} Hz; control(s) gives the arm's {contract.action}"
    source = "no metadata, so the " + ("defaults" if contract.observation else "published recipe's")
    if author := policy.statement.author:
        source = "from its metadata" if author == "rip" else f"{author}'s metadata, and defaults"
    if result.found:
        source, flags = "found by trying", ""
    shown = contract.model_dump(include={"rate_hz", "observation", "taps", "hand"})
    parts = [
        f"{contract.rate_hz:g} Hz",
        *filter(None, [contract.observation]),
        f"taps {','.join(map(str, contract.taps))}",
        *as_overrides(contract, Contract(**shown)),
    ]
    return f"{'; '.join(parts)} ({source}{flags})"


def _mechanics_text(mechanics: Mechanics) -> str:
    return (
        f"natural frequency {mechanics.natural_frequency_rad_s:.3f} rad/s, "
        f"coupling {mechanics.coupling:.3f}, "
        f"{mechanics.loaded_arm_inertia_kg_m2:.2e} kg·m² at the servo"
    ) + (f", base {math.degrees(tilt):.1f}° off level" if (tilt := mechanics.base_tilt_rad) else "")


def _servo_text(rig: Rig) -> str:
    spec = rig.servo_model.spec
    return (
        f"{rig.motor.model}, {spec.top_speed_rad_s:.1f} rad/s and {spec.stall_torque_nm:g} N·m at "
        f"{spec.voltage_v:g} V, gains P {rig.motor.velocity_p_gain} and "
        f"I {rig.motor.velocity_i_gain}, lag {rig.servo_lag_s * 1e3:.0f} ms"
    )


def _reach_text(reach: ServoReach) -> str:
    at_least = "at least " if reach.tilt_rad >= MAX_RECOVERY_RAD else ""
    swing = f"takes {reach.swing_up_s:.1f} s" if reach.swing_up_s else "fails, so lift it by hand"
    return (
        f"flat out, it catches the pole from {at_least}{math.degrees(reach.tilt_rad):.1f}°; "
        f"swing-up {swing}"
    )


def _provenance_text(rig: Rig) -> str:
    identified = "servo_lag_s" in rig.measured_values
    others = "the lag is identified" if identified else "lag, inertia and friction are estimates"
    return f"speed, torque and voltage are ROBOTIS's; {others}"


def _unsettled(rig: Rig) -> list[str]:
    estimates = rig.identified.estimates if rig.identified else {}
    return [key for key, estimate in estimates.items() if not estimate.settled]


def _handedness_text(result: Assessment) -> str:
    if result.found:
        return ""  # it is in the signs that were found
    if result.policy.contract.hand:
        policy = f"{result.contract.hand}, by its contract"
    elif not result.contract.hand:
        policy = "unknown: it does not answer a tilt clearly"
    elif result.balances:
        policy = f"{result.contract.hand}, from its answer to a tilt"
    else:  # the answer means nothing if the policy takes other inputs
        policy = f"perhaps {result.contract.hand}, from its answer to a tilt"
    rig = f"{result.mechanics.handedness}, {'as set up' if result.rig.calibrated else 'as drawn'}"
    ending = ", so rip run mirrors the policy" if result.mirrored else ""
    return f"{policy}; the rig's is {rig}{ending}"


def _balance_text(result: Assessment) -> str:
    outcome = result.outcome
    if outcome is None:
        return "no: not simulated"
    if outcome.balanced:
        return (
            f"yes: {outcome.up_s:g} s from {_START} either way, "
            f"settling to {math.degrees(outcome.tilt_rms_rad):.2f}° RMS"
        )
    return f"no: from {_START}, {failure_in_words(outcome)} after {outcome.up_s:.2f} s"


def _swing_up_text(result: Assessment) -> str:
    outcome = result.from_hanging
    if outcome is None:
        return ""
    if outcome.balanced:
        return f"yes: caught {outcome.got_up_s:.1f} s after hanging still"
    if outcome.non_finite or outcome.ran_away:
        return f"no: {failure_in_words(outcome)} after {outcome.up_s:.2f} s"
    return f"no: the pole is not caught and kept up within {outcome.up_s:.0f} s"


def _mismatch_text(result: Assessment) -> str:
    outcome = result.outcome
    if result.balances or not outcome or outcome.problem or result.reach.is_hopeless:
        return ""
    if result.fix:
        others = "; ".join(map(str, result.fix.alternatives))
        return fix_name(result.fix) + (f" (less steady: {others})" if others else "")
    if is_trained_by_rip(result.policy):
        return ""
    if result.out_of_time:
        return "none found before the time ran out: the network is large"
    return "none of the usual ones (order of the history, signs) helps"
