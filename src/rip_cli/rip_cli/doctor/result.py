"""The result of one check, and how a list of them is shown."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rip_common.errors import RipError

# "failed": the rig is not fit to balance. "advice": it is, but could do better.
CheckStatus = Literal["ok", "advice", "failed"]
_LABELS = {"ok": "ok", "advice": "advice", "failed": "FAILED"}


@dataclass(frozen=True)
class CheckResult:
    """What one check found. `fix` is empty when the status is "ok"."""

    name: str
    status: CheckStatus
    found: str
    fix: str = ""


def judge(
    name: str, found: str, fix: str, *, failed: object = False, advice: object = False
) -> CheckResult:
    if failed or advice:
        return CheckResult(name, "failed" if failed else "advice", found, fix)
    return CheckResult(name, "ok", found)


def failure(name: str, error: RipError) -> CheckResult:
    """Such an error's first sentence is the cause, and the rest is the next step."""
    cause, _, fix = str(error).partition(". ")
    return CheckResult(name, "failed", cause, fix)


def all_passed(checks: Sequence[CheckResult]) -> bool:
    return all(check.status != "failed" for check in checks)


def as_text(check: CheckResult) -> str:
    line = f"{_LABELS[check.status]:<7} {check.name:<19} {check.found}"
    return f"{line}\n{'Fix:':>27} {check.fix}" if check.fix else line


def verdict(checks: Sequence[CheckResult]) -> str:
    failed = [check.name for check in checks if check.status == "failed"]
    return f"Failed: {', '.join(failed)}." if failed else "No check failed."


def as_json(checks: Sequence[CheckResult]) -> dict[str, Any]:
    return {"ok": all_passed(checks), "checks": [asdict(check) for check in checks]}
