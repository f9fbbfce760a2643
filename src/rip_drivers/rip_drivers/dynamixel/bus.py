"""Requests that wait for their reply: for connecting and configuring, never while driving."""

from typing import NamedTuple

from rip_common.errors import RipError
from rip_common.ports import Host, Port, arrivals, listen
from rip_common.rig import ServoConfig
from rip_drivers.dynamixel import packets
from rip_drivers.dynamixel.packets import Status, StatusParser
from rip_drivers.dynamixel.registers import Register

BAUD_RATES = ServoConfig.baud_rates  # in the order of the register's codes

REPLY_TIMEOUT_S = 0.06  # covers a 16 ms USB timer, and the wire at 9600 baud
_ATTEMPTS = 6
_QUICK_S = 0.002
_KEPT_BYTES = 256  # more than any reply


class Identity(NamedTuple):
    servo_id: int
    model: int
    firmware: int


class Bus:
    protocol = 2

    def __init__(self, host: Host, port: Port, servo_id: int) -> None:
        self.host = host
        self.port = port
        self.servo_id = servo_id

    def ping(
        self, attempts: int = _ATTEMPTS, timeout_s: float = REPLY_TIMEOUT_S
    ) -> Identity | None:
        status = self._request(*self._ping_request(), attempts, timeout_s)
        if status is None:
            return None
        return Identity(status.servo_id, int.from_bytes(status.data[:2], "little"), status.data[-1])

    def read(self, register: Register) -> int:
        return register.decode(self.read_block(register).data)

    def read_block(self, block: Register) -> Status:
        status = self._request(self._read_request(block), block.size)
        if status is None:
            raise RipError(
                f"The servo on {self.port.path} did not answer a read of {block.name}. "
                "Check its power and cable, and run rip doctor."
            )
        return status

    def write(self, register: Register, value: int) -> None:
        """Returns once the value reads back, since an acknowledgement could be an older one."""
        for _ in range(_ATTEMPTS):
            self._request(self._write_request(register, value), 0, attempts=1)
            if self.read(register) == value:
                return
        raise RipError(
            f"The servo on {self.port.path} refused {register.name} = {value}. "
            "Switch its power off and on, and try again."
        )

    def reboot(self) -> None:
        """Repeated until it is acknowledged: a lost one would look like an alert that lasts."""
        self._request(packets.reboot(self.servo_id), 0)

    def send_write(self, register: Register, value: int) -> None:
        """Does not wait for the reply."""
        self.port.write(self._write_request(register, value))

    def write_unanswered(self, register: Register, value: int) -> None:
        self.port.write(packets.write_unanswered(self.servo_id, register, value))

    def await_status(self, size: int, timeout_s: float = REPLY_TIMEOUT_S) -> Status | None:
        """This servo's next reply with that many bytes of data."""
        received = b""
        for data in arrivals(self.host, self.port, timeout_s):
            received = received[-_KEPT_BYTES:] + data
            for status in self._statuses_in(received):
                is_ours = self.servo_id in (status.servo_id, packets.BROADCAST_ID)
                if is_ours and len(status.data) == size:
                    return status
        return None

    def round_trip_s(self) -> float:
        """A low quantile, because a busy computer can only make single trips look slower."""
        trips_s: list[float] = []
        while len(trips_s) < 25 and sum(trip_s < _QUICK_S for trip_s in trips_s) < 3:
            started_s = self.host.now_s()
            self.ping()
            trips_s.append(self.host.now_s() - started_s)
        return sorted(trips_s)[2]

    def _ping_request(self) -> tuple[bytes, int]:
        """With the size of its reply, which starts with the model and ends with the firmware."""
        return packets.ping(self.servo_id), 3

    def _read_request(self, block: Register) -> bytes:
        return packets.read(self.servo_id, block.address, block.size)

    def _write_request(self, register: Register, value: int) -> bytes:
        return packets.write(self.servo_id, register, value)

    def _statuses_in(self, data: bytes) -> list[Status]:
        return StatusParser().feed(data)

    def _request(
        self,
        packet: bytes,
        size: int,
        attempts: int = _ATTEMPTS,
        timeout_s: float = REPLY_TIMEOUT_S,
    ) -> Status | None:
        for attempt in range(attempts):
            self.port.read()
            self.port.write(packet)
            if status := self.await_status(size, timeout_s):
                if attempt:  # a late reply must not pass as the next one
                    listen(self.host, self.port, REPLY_TIMEOUT_S)
                return status
        return None
