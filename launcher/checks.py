"""`./rip test`: every check, each run even when an earlier one fails."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from launcher.environment import PACKAGES, ROOT, Environment
from rip_common.extras import EXTRAS

_TYPED_SOURCE = [
    *(package / package.name for package in PACKAGES),
    *ROOT.glob("src/*/launch/*.py"),
    *(ROOT / name for name in ("launcher", "bench", "examples", "hatch_build.py")),
]
_LINTERS = {
    "ruff check": ["ruff", "check", "--no-cache"],
    "ruff format": ["ruff", "format", "--check", "--no-cache"],
    "mypy": ["mypy", *map(str, _TYPED_SOURCE)],
    "layers": ["lint-imports", "--no-cache", "--no-logo"],
}
_MOST_WORKERS = 4
# A shared computer can stall for longer than the servo's watchdog allows, and rip then rightly
# stops the arm. So a test in real time gets a second run, and the summary names each that took it.
IN_REAL_TIME = ["--reruns=1", "-raR"]


def run_all(environment: Environment, *, quick: bool) -> int:
    # mypy has to see JAX, which a system ROS's environment cannot hold.
    is_system = environment.kind == "system"
    linting = Environment("train", [*EXTRAS, "test"]) if is_system else environment
    linters = {name: words for name, words in _LINTERS.items() if not (quick and name == "mypy")}
    lint = partial(subprocess.run, cwd=ROOT, env=linting.variables, capture_output=True, text=True)
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    suite = [str(ROOT / "src"), str(ROOT / "test"), "--dist=loadfile", "--quiet"]
    with ThreadPoolExecutor(1) as background:
        verdicts = background.map(lint, linters.values())
        marks = "not realtime" + " and not slow" * quick
        runs = [_pytest(environment, "lockstep", [*suite, f"-n{workers}", "-m", marks])]
    # Afterwards, since these cannot keep time beside work that fills a core. They mostly wait.
    if not quick:
        options = [f"-n{workers + 1}", "-m", "realtime", *IN_REAL_TIME]
        runs.append(_pytest(environment, "realtime", [*suite, *options]))
    failed = []
    for name, verdict in zip(linters, verdicts, strict=True):
        if verdict.returncode:
            print(f"== {name}\n{verdict.stdout}{verdict.stderr}", end="")
            failed.append(name)
        else:
            print(f"== {name}: passed")
    return _conclude(runs, failed)


def run_pytest(environment: Environment, words: Sequence[str]) -> int:
    return _conclude([_pytest(environment, "pytest", words)], [])


def _pytest(environment: Environment, name: str, words: Sequence[str]) -> tuple[int, Path]:
    results = environment.home / f"{name}.xml"
    results.unlink(missing_ok=True)
    command = [environment.python, "-m", "pytest", f"--junit-xml={results}", *words]
    return subprocess.run(command, env=environment.variables).returncode, results


def _conclude(runs: Sequence[tuple[int, Path]], failed_checks: list[str]) -> int:
    failed_checks = ["pytest"] * any(code for code, _ in runs) + failed_checks
    results = [path for _, path in runs if path.exists()]
    return conclude(failed_checks, results)


def conclude(failed_checks: list[str], results: Sequence[Path]) -> int:
    suites = [suite for path in results for suite in ElementTree.parse(path).iter("testsuite")]
    total, failures, errors, skipped = (
        sum(int(suite.get(key, 0)) for suite in suites)
        for key in ("tests", "failures", "errors", "skipped")
    )
    failed = failures + errors
    if total == skipped:
        failed_checks = [*failed_checks, "no test ran"]
    print("Failed: " + ", ".join(failed_checks) if failed_checks else "All checks passed.")
    print(f"{total - failed - skipped} passed, {failed} failed, {skipped} skipped")
    return 1 if failed_checks or failed else 0
