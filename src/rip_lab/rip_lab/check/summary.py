"""An assessment in words for people, and as one object for scripts."""

import math
from typing import Any

from rip_lab.check.assessment import Assessment, Fix, Margins
from rip_lab.check.mismatches import OTHER_HAND
from rip_lab.trial import MAX_DELAY_S, START_TILT_RAD, Outcome
from rip_policy.contract import Contract
from rip_policy.metadata import CONTRACT_KEY, as_overrides, read_pairs

_NO_TIME = "not measured: the network is too large to simulate in the time"
_START = f"{math.degrees(START_TILT_RAD):g}°"


def as_text(result: Assessment) -> str:
    policy, contract, signature = result.policy, result.contract, result.policy.signature
    pairs = len(read_pairs(policy.metadata, policy.path))
    gains = result.rig.motor
    rows = {
        "Policy": f"{policy.path} (sha256 {policy.sha256[:12]})",
        "Signature": f"{signature.observation} -> {signature.action}",
        "State": ", ".join(f"{state} <- {fed.name}" for state, fed in signature.states),
        "Unused": ", ".join(map(str, signature.ignored)),
        "Contract": _contract_text(result),
        "Pairs": f"{pairs} recorded, all reproduced" if pairs else "",
        "Inference": f"{result.inference_s * 1e6:.1f} µs (median), "
        f"{result.inference_s / contract.period_s:.1%} of a step",
        "Rig": f"{result.rig.name}, servo gains P {gains.velocity_p_gain} and "
        f"I {gains.velocity_i_gain}, in simulation",
        "Hand": _hand_text(result),
        "Balances": _balance_text(result),
        "Mismatch": "" if result.balances or not result.outcome else _mismatch_text(result),
    }
    if result.margins:
        note = ", with that put right" if result.fix else ""
        figures = _margin_rows(result.margins, holds_arm=contract.holds_arm)
        rows |= {label: text + note for label, text in figures.items()}
    table = [f"{label:<11}{text}" for label, text in rows.items() if text]
    return "\n".join([*table, "", _verdict(result)])


def as_object(result: Assessment) -> dict[str, Any]:
    policy, signature, fix = result.policy, result.policy.signature, result.fix
    margins = result.margins or Margins(None, None, None)
    biased = margins.under_biases
    return {
        "policy": str(policy.path),
        "sha256": policy.sha256,
        "signature": {
            "observation": vars(signature.observation),
            "action": vars(signature.action),
            "states": [{"input": vars(a), "output": vars(b)} for a, b in signature.states],
            "unused": [vars(each) for each in signature.ignored],
        },
        "contract": result.contract.model_dump(mode="json"),
        "recorded_pairs": len(read_pairs(policy.metadata, policy.path)),
        "inference_s": result.inference_s,
        "hand": result.contract.hand,
        "rig_hand": result.rig_hand,
        "mirrored": result.mirrored,
        "balances": result.balances,
        "up_s": result.outcome and result.outcome.up_s,
        "mismatch": fix and {"name": _name(fix), "contract": fix_overrides(result, fix)},
        "recovery_rad": margins.recovery_rad,
        "delay_margin_s": margins.delay_s,
        "balances_under_biases": biased and biased.balanced,
        "drift_rad_s": biased.drift_rad_s if biased and biased.balanced else None,
        "verdict": _verdict(result),
    }


def fix_overrides(result: Assessment, fix: Fix) -> list[str]:
    """What to add to the user's own `--contract` flags. A hand that was not stated is left out."""
    given = result.policy.contract
    hand = fix.contract.hand if given.hand or not fix.mismatch.names else None
    return as_overrides(fix.contract.model_copy(update={"hand": hand}), given)


def out_text(result: Assessment, path: str) -> str:
    if result.fix:
        return (
            f"Wrote {path} with the contract CHANGED for {_name(result.fix)}. "
            "That file balances with no flags."
        )
    if result.balances:
        return f"Wrote {path}: one file, with the contract and recorded pairs."
    return f"Wrote {path} with the contract as given. It does not balance either."


def _name(fix: Fix) -> str:
    return str(fix.mismatch) or "a wrong hand in its contract"


def _contract_text(result: Assessment) -> str:
    contract = result.policy.contract
    stated = CONTRACT_KEY in result.policy.metadata
    source = "from its metadata" if stated else "no metadata, so the published recipe's"
    usual = Contract(rate_hz=contract.rate_hz, taps=contract.taps, hand=contract.hand)
    parts = [
        f"{contract.rate_hz:g} Hz",
        f"taps {','.join(map(str, contract.taps))}",
        *as_overrides(contract, usual),
    ]
    flags = ", and your flags" if result.policy.overrides else ""
    return f"{'; '.join(parts)} ({source}{flags})"


def _hand_text(result: Assessment) -> str:
    source = "as stated" if result.policy.contract.hand else "from its answer to a tilt"
    hand = result.contract.hand
    policy = f"{hand}, {source}" if hand else "unknown: it does not answer a tilt clearly"
    rig = f"{result.rig_hand}, {'as set up' if result.rig.calibrated else 'as drawn'}"
    ending = ", so rip run mirrors the policy" if result.mirrored else ""
    return f"{policy}; the rig's is {rig}{ending}"


def _balance_text(result: Assessment) -> str:
    outcome = result.outcome
    if outcome is None:
        return "no: not simulated"
    if outcome.balanced:
        return (
            f"yes: {outcome.up_s:g} s from {_START} either way, "
            f"tilt {math.degrees(outcome.tilt_rms_rad):.2f}° RMS"
        )
    return f"no: from {_START}, {_failure(outcome)} after {outcome.up_s:.2f} s"


def _failure(outcome: Outcome) -> str:
    if outcome.non_finite:
        return "its output is non-finite"
    return "the arm runs away" if outcome.ran_away else "the pole falls"


def _mismatch_text(result: Assessment) -> str:
    if result.fix:
        others = "; ".join(map(str, result.fix.alternatives))
        return _name(result.fix) + (f" (less steady: {others})" if others else "")
    if result.out_of_time:
        return "none found before the time ran out: the network is large"
    return "none of the usual ones (order of the history, signs) helps"


def _margin_rows(margins: Margins, *, holds_arm: bool) -> dict[str, str]:
    rows = dict.fromkeys(("Recovers", "Delay", "Drift"), _NO_TIME)
    if margins.recovery_rad is not None:
        rows["Recovers"] = f"from {math.degrees(margins.recovery_rad):.1f}° at rest"
    if margins.delay_s is not None:
        at_least = "at least " if margins.delay_s >= MAX_DELAY_S else ""
        rows["Delay"] = f"stands {at_least}{margins.delay_s * 1e3:.0f} ms of added action delay"
    if margins.under_biases:
        rows["Drift"] = _drift_text(margins.under_biases, holds_arm=holds_arm)
    return rows


def _drift_text(outcome: Outcome, *, holds_arm: bool) -> str:
    biases = "under the recipe's largest sensor biases"
    if not outcome.balanced:
        return f"{_failure(outcome)} {biases}"
    held = f" and {math.degrees(outcome.arm_error_rad):.1f}° off its target" if holds_arm else ""
    return f"the arm, up to {outcome.drift_rad_s:.2f} rad/s{held} {biases}"


def _verdict(result: Assessment) -> str:
    if result.balances:
        return "It balances in simulation."
    if result.outcome is None:
        return (
            f"It is too slow for {result.contract.rate_hz:g} Hz on this computer. "
            "Train a smaller network, or for a lower rate."
        )
    if fix := result.fix:
        flags = " ".join(f"--contract {each}" for each in fix_overrides(result, fix))
        text = (
            f"It does not balance as it is. The cause is {_name(fix)}: add {flags}, "
            "or store that in a new file with --out FILE."
        )
        if fix.mismatch.names == (OTHER_HAND,) and not result.rig.calibrated:
            text += " On a rig that rip setup has measured, it is mirrored automatically."
        return text
    if result.outcome.non_finite:
        return "It does not balance: its output becomes non-finite. Export an earlier checkpoint."
    return (
        "It does not balance. See that the export includes its normaliser, that --contract states "
        "its rate, taps and scales, and that it was trained for this rig and a servo this slow."
    )
