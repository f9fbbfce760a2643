"""As much of Protocol 1.0 as it takes to find a servo that speaks it, and to switch it to 2.0."""

from collections.abc import Iterable

import dynamixel_sdk as sdk

from rip_common.ports import Host, Port, listen
from rip_drivers.dynamixel.bus import Bus, Identity
from rip_drivers.dynamixel.pacing import wire_s
from rip_drivers.dynamixel.packets import PacketCapture, Status
from rip_drivers.dynamixel.registers import Register

_HEADER = b"\xff\xff"
_SHORTEST_PACKET = 6
_RETURN_DELAY_S = 0.0006  # the longest that can be set, and the servo's turnaround
_USB_TIMER_S = 0.02
_handler = sdk.Protocol1PacketHandler()


def _instruction(servo_id: int, code: int, parameters: bytes = b"") -> bytes:
    capture = PacketCapture()
    _handler.txPacket(capture, [0, 0, servo_id, len(parameters) + 2, code, *parameters, 0])
    return capture.packet


def _statuses_in(data: bytes) -> list[Status]:
    statuses = []
    for start in range(len(data) - _SHORTEST_PACKET + 1):
        size = 4 + data[start + 3]
        packet = data[start : start + size]
        is_whole = packet.startswith(_HEADER) and len(packet) == size >= _SHORTEST_PACKET
        if is_whole and sum(packet[2:]) % 256 == 255:
            statuses.append(Status(packet[2], packet[4], packet[5:-1]))
    return statuses


class Protocol1Bus(Bus):
    protocol = 1

    def _ping_request(self) -> tuple[bytes, int]:
        """The reply to a ping is empty here. The table starts with the same facts."""
        return self._read_request(Register("its identity", 0, 7)), 7

    def _read_request(self, block: Register) -> bytes:
        return _instruction(self.servo_id, sdk.INST_READ, bytes([block.address, block.size]))

    def _write_request(self, register: Register, value: int) -> bytes:
        parameters = bytes([register.address]) + register.encode(value)
        return _instruction(self.servo_id, sdk.INST_WRITE, parameters)

    def _statuses_in(self, data: bytes) -> list[Status]:
        return _statuses_in(data)


def scan_ids(host: Host, port: Port, servo_ids: Iterable[int]) -> tuple[Bus, Identity] | None:
    """At the port's baud rate. Each ID is pinged in turn, since a broadcast gets no reply."""
    slot_s = wire_s(2 * _SHORTEST_PACKET, port.baud) + _RETURN_DELAY_S
    received = b""
    for servo_id in servo_ids:
        port.write(_instruction(servo_id, sdk.INST_PING))
        received += listen(host, port, slot_s)
    for status in _statuses_in(received + listen(host, port, _USB_TIMER_S))[:1]:
        bus = Protocol1Bus(host, port, status.servo_id)
        if identity := bus.ping():
            return bus, identity
    return None
