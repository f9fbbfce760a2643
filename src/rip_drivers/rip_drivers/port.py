"""This computer's clock and serial ports."""

import contextlib
import errno
import json
import logging
import os
import select
import termios
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import serial

from rip_common.errors import RipError
from rip_common.files import write_atomically
from rip_common.ports import Pollable, Poller, Port, PortLostError
from rip_common.program import state_directory
from rip_drivers.usb import stable_name

log = logging.getLogger(__name__)

_WRITER = ThreadPoolExecutor(1)  # Python waits for it at exit
_OPEN_ADVICE = {
    errno.ENOENT: "does not exist. Look for it in /dev/serial/by-id, or ask rip doctor why not.",
    errno.EACCES: "is not yours to open. Run `sudo usermod -aG dialout $USER`, and log in again.",
    errno.EBUSY: "is in use by another program. Close that program first.",
    errno.EAGAIN: "is in use by another program, perhaps another rip. Stop that one first.",
}


class SerialPort:
    def __init__(self, path: str, baud: int, device: str) -> None:
        self.path = path
        self.baud = baud
        try:
            # With inter_byte_timeout set, an empty read means a hang-up and nothing else.
            self._serial = serial.Serial(
                path, baud, timeout=0, inter_byte_timeout=0, exclusive=True
            )
        except (OSError, ValueError, termios.error) as error:
            other = "is not a usable serial port. Look for the device in /dev/serial/by-id."
            advice = _OPEN_ADVICE.get(getattr(error, "errno", 0), other)
            raise RipError(f"The {device}'s port {path} {advice}") from error
        self._descriptor = self._serial.fileno()
        # Takes an FTDI's latency timer from 16 ms to 1 ms. Other ports have no such mode.
        with contextlib.suppress(ValueError):
            self._serial.set_low_latency_mode(True)

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> bytes:
        # pyserial's read and write each add a select() and a timer object to the control path.
        try:
            data = os.read(self._descriptor, 4096)
        except BlockingIOError:
            return b""
        except OSError as error:
            raise self._lost() from error
        if not data:
            raise self._lost()
        return data

    def write(self, data: bytes) -> None:
        try:
            os.write(self._descriptor, data)
        except BlockingIOError:
            pass
        except OSError as error:
            raise self._lost() from error

    def set_baud(self, baud: int) -> None:
        try:
            self._serial.baudrate = self.baud = baud
            self._serial.reset_input_buffer()
        except (OSError, ValueError, termios.error) as error:
            raise self._lost() from error

    def close(self) -> None:
        self._serial.close()

    def _lost(self) -> PortLostError:
        return PortLostError(f"{self.path} was unplugged. Check the cable.")


class _Sleeper:
    """A poller of no ports, since epoll rounds its timeout up to a whole millisecond."""

    def poll(self, timeout_ms: float, /) -> list[tuple[int, int]]:
        time.sleep(timeout_ms / 1000)
        return []


class _EdgePoller:
    """Names a serial port once for each arrival, so the caller must then read it.

    Asked again, as `select.poll` would, a tty that was just emptied sleeps until the kernel's
    worker has finished with it. That is a third wake-up in every tick.
    """

    def __init__(self, ports: Sequence[Pollable]) -> None:
        epoll = select.epoll()
        for port in ports:
            epoll.register(port, select.EPOLLIN | select.EPOLLET * isinstance(port, SerialPort))
        self._wait, self._count = epoll.poll, len(ports)

    def poll(self, timeout_ms: float, /) -> list[tuple[int, int]]:
        return self._wait(timeout_ms / 1000, self._count)


class SerialHost:
    now_s = staticmethod(time.monotonic)

    def open(self, path: str, baud: int, device: str) -> Port:
        return SerialPort(path, baud, device)

    def poller(self, ports: Sequence[Pollable]) -> Poller:
        return _EdgePoller(ports) if ports else _Sleeper()

    def remember(self, path: str, values: dict[str, float]) -> None:
        _WRITER.submit(_write_memory, path, values)

    def recall(self, path: str) -> dict[str, float] | None:
        files = [file for file in _memory_files(path) if file.exists()]
        if not files:
            return None
        newest = max(files, key=lambda file: file.stat().st_mtime)
        try:
            return {name: float(value) for name, value in json.loads(newest.read_bytes()).items()}
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise RipError(f"Cannot read {newest}. Delete it.") from error


def _memory_files(path: str) -> list[Path]:
    """One for the name that is given, and one for the device, by whatever name it is reached."""
    names, device = [os.path.abspath(path)], Path(path).resolve()  # noqa: PTH100
    with contextlib.suppress(OSError):
        stable = stable_name(str(device))
        # A pseudo-terminal's number is soon given to another.
        names.append(stable if stable != str(device) else f"{device} {device.stat().st_ctime_ns}")
    return [state_directory() / "devices" / f"{quote(each, safe='')[-200:]}.json" for each in names]


def _write_memory(path: str, values: dict[str, float]) -> None:
    try:
        for file in _memory_files(path):
            write_atomically(file, json.dumps({"version": 1, **values}).encode())
    except RipError as error:
        log.warning("The arm's zero will not outlast this run. %s", error)


def wait_for_port(path: str, timeout_s: float = 30.0) -> None:
    """For mock hardware, whose ports appear once the plant has started."""
    deadline_s = time.monotonic() + timeout_s
    while not Path(path).exists() and time.monotonic() < deadline_s:
        time.sleep(0.01)
