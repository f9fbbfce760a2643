"""Times each command from start to exit, on a usual input and on a large one."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.tables import print_table
from bench.waits.inputs import MAKERS, ROOT, RSL_RL
from rip_bringup.assets import SHIPPED_POLICY

_RIP = (sys.executable, "-m", "rip_cli")
_PORTS = "--imu-port ports/imu --motor-port ports/motor"
_FILES = {"shipped": SHIPPED_POLICY, "rsl_rl": RSL_RL, "lqr": ROOT / "examples/lqr.py"}
_CASES = {
    "`--help`": "--help",
    "`check`": "check",
    "`check`, a controller in Python": "check lqr",
    "`check`, 2 layers of 512 units": "check wide.onnx",
    "`check`, a wrong sign to find": "check rsl_rl --contract arm_sign=-1",
    "`check`, a contract to find": "check bare.onnx",
    "`check`, a contract with a history to find": "check bare-history.onnx",
    "`evaluate`": "evaluate shipped",
    "`evaluate`, 1000 episodes": "evaluate shipped --episodes 1000",
    "`report` of a minute, with its page": "report minute --out report.html",
    "`report` of an hour, with its page": "report hour --out report.html",
    "`report` of an hour, as CSV": "report hour --out ticks.csv",
    "`identify`, a log of 12 s": "identify 12s.csv",
    "`identify`, a log of 10 minutes": "identify 10min.csv",
    "`identify`, a probe of 20 s": "identify probe",
    "`identify`, an hour of balancing": "identify hour",
    "`train`": "train --out trained.onnx",
    "`mock`, start and stop": "mock --dir unused --seconds 0.01",
    "`demo`, start and stop": "demo --seconds 0.01",
    "`run`, start and stop": f"run --assume-reference --seconds 0.01 {_PORTS}",
    "`doctor`": f"doctor {_PORTS}",
}
_REPEAT_WITHIN_S, _MOST_RUNS = 3.0, 5
# A child's peak memory starts from its parent's, so a small process in between measures it.
_MEASURE = """
import resource, subprocess, sys, time
start_s = time.monotonic()
code = subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([time.monotonic() - start_s, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, code])
"""


def measure(command: str, folder: Path) -> list[str]:
    """The medians of as many runs as there is time for."""
    words = [str(_FILES.get(word, word)) for word in command.split()]
    for name in MAKERS.keys() & words:
        if not (folder / name).exists():
            MAKERS[name](folder / name)
    runs: list[list[float]] = []
    with _mock(folder) if _PORTS in command else ExitStack():
        while len(runs) < _MOST_RUNS and sum(each[0] for each in runs) < _REPEAT_WITHIN_S:
            timed = [sys.executable, "-c", _MEASURE, *_RIP, *words]
            done = subprocess.run(timed, cwd=folder, capture_output=True, text=True, check=True)
            *figures, code = json.loads(done.stdout)
            if code not in (0, 1) or "Traceback" in done.stderr:
                sys.exit(f"rip {command} failed:\n{done.stderr}")
            runs.append(figures)
    wait_s, cpu_s, peak_bytes = map(statistics.median, zip(*runs, strict=True))
    return [f"{wait_s:.2f} s", f"{cpu_s:.2f} s", f"{peak_bytes / 1e6:.0f} MB"]


@contextmanager
def _mock(folder: Path) -> Iterator[None]:
    command, pipe = [*_RIP, "mock", "--ready", "--dir", "ports"], subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=pipe) as mock:
        try:
            assert mock.stdout and mock.stdout.readline()  # the ports are there
            yield
        finally:
            mock.terminate()


def _rows(wanted: list[str], folder: Path) -> Iterator[list[str]]:
    for name, command in _CASES.items():
        if not wanted or any(each in name for each in wanted):
            yield [name, *measure(command, folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows with one of these in their name")
    parser.add_argument("--inputs", type=Path, metavar="DIR", help="keep the inputs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.inputs or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        print_table(("Command", "Wait", "CPU", "Peak memory"), _rows(arguments.words, folder))


if __name__ == "__main__":
    main()
