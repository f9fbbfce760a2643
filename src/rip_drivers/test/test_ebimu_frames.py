import math
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rip_common.rig import ImuConfig
from rip_drivers.ebimu.attitude import SensorFrame, SensorMounting
from rip_drivers.ebimu.configuration import needed_changes
from rip_drivers.ebimu.frames import Layout, senders

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def layout(wireless=True, **enabled):
    return Layout.from_settings({"sof": 1, **enabled}, wireless=wireless)


def binary_frame(*values, head=b"\x55\x55\x64\x00"):
    body = head + b"".join(struct.pack(">H", value & 0xFFFF) for value in values)
    return body + struct.pack(">H", sum(body))


GYRO_AND_ACCEL = {"sog": 1, "soa": 1}
QUATERNION = {"sof": 2, "sob": 1}
FULL = QUATERNION | GYRO_AND_ACCEL
STAMPED = QUATERNION | {"soa": 1, "sots": 1}
# Lines that owners have posted, and the examples in the manuals.
LINES = [
    ("100-0,0.10,0.29,-125.71,0.0,0.0,0.0,0.005,0.001,1.005", GYRO_AND_ACCEL),
    ("100-0,-0.68,-11.11,-151.58,0.0,0.0,0.0,-0.195,-0.012,0.981", GYRO_AND_ACCEL),
    ("100-0,0.9556,0.0363,0.1305,-0.2615,99", QUATERNION),
    ("100-0,0.36,-0.45,-175.10,100", {"sob": 1}),
    ("100-0,-0.6599,-0.0027,0.0003,0.7512,0.0,0.0,0.0,-0.006,0.005,1.000,78", FULL),
    ("100-0,-0.9999,-0.0041,-0.0006,-0.0127,0.2,0.5,-0.1,0.002,0.006,1.001,91", FULL),
    ("100-0,-0.6881,0.0331,-0.0180,0.7246,-14.1,7.9,13.1,-0.113,-0.013,0.964,57", FULL),
    ("100-0,0.0982,-0.0038,-0.0001,0.9951,-0.003,0.003,0.999,91,46307", STAMPED),
    ("100-0,-0.8650,-0.0092,0.0007,0.5015,0.0,0.0,0.0,94", QUATERNION | {"sog": 1}),
    ("100-0,-0.2686,0.0945,0.0091,0.9585,50", QUATERNION),
]


@pytest.mark.parametrize(("line", "enabled"), LINES)
def test_real_lines_parse_and_their_attitude_agrees_with_their_accelerometer(line, enabled):
    form = layout(**enabled)
    (frame,) = form.parser(0).feed(line.encode() + b"\r\n")
    assert list(frame) == [float(value) for value in line.split(",")[1:]]
    sensor = SensorFrame(form)
    if gravity := sensor.acceleration_m_s2(frame):
        tolerance = 0.2 if "-14.1" in line else 0.012  # that sensor was moving
        assert sensor.up(frame) == pytest.approx([each / 9.81 for each in gravity], abs=tolerance)


def test_the_manuals_binary_frames_and_wired_line():
    wireless = bytes.fromhex("55 55 64 00 04 9B 02 5D E8 7D 00 2E 03 9F")
    assert layout(soc=2, sob=1).parser(0).feed(wireless) == [(1179, 605, -6019, 46)]
    wired = bytes.fromhex("55 55 FD 31 EA 43 39 11 03 4F")
    assert layout(False, soc=2).parser(0).feed(wired) == [(-719, -5565, 14609)]
    assert layout(False).parser(0).feed(b"*-25.46,47.24,-35.77\r\n") == [(-25.46, 47.24, -35.77)]


def test_only_the_chosen_sensor_counts():
    screen = b"100-0,16.11,6.08,-56.43,48\r\n100-3,6.69,2.26,-36.42,92\r\n<rc1.1>"
    assert senders(screen) == {0, 3}
    assert layout(sob=1).parser(3).feed(screen) == [(6.69, 2.26, -36.42, 92)]
    frames = binary_frame(1, 2, 3) + binary_frame(4, 5, 6, head=b"\x55\x55\x64\x07")
    assert senders(frames * 2) == {0, 7}
    assert layout(soc=2).parser(7).feed(frames) == [(4, 5, 6)]


def test_euler_angles_and_the_quaternion_of_one_pose_give_one_orientation():
    quaternion = SensorFrame(layout(sof=2)).orientation_wxyz((-0.3194, 0.0016, 0.0651, 0.9453))
    assert SensorFrame(layout()).orientation_wxyz((7.02, 2.56, -37.18)) == pytest.approx(
        quaternion, abs=2e-4
    )
    assert quaternion[3] > 0  # a yaw to the left is positive in ROS, and negative on the wire


@pytest.mark.parametrize("angle_deg", [-179, -135, -91, -45, 0, 30, 89, 91, 170])
def test_the_pole_angle_does_not_fold_with_pitch(angle_deg):
    folded = abs(angle_deg) > 90
    pitch_deg = -math.degrees(math.asin(math.sin(math.radians(angle_deg))))
    up = SensorFrame(layout()).up((180 * folded, pitch_deg, 180 * folded))
    assert SensorMounting(ImuConfig()).pole(up, (0, 0, 0))[0] == pytest.approx(
        math.radians(angle_deg)
    )


def test_the_angle_does_not_jump_at_horizontal_when_the_attitude_leans():
    angles_rad = [math.radians(degrees) for degrees in range(60, 120)]
    ups = [(-math.sin(angle_rad), 0.2, math.cos(angle_rad)) for angle_rad in angles_rad]
    read_rad = [SensorMounting(ImuConfig()).pole(up, (0, 0, 0))[0] for up in ups]
    assert read_rad == pytest.approx(angles_rad, abs=math.radians(3.5))


def test_near_upright_the_angle_is_minus_pitch_even_when_rolled():
    up = SensorFrame(layout()).up((12.0, 5.0, 77.0))
    assert SensorMounting(ImuConfig()).pole(up, (0, 0, 0))[0] == pytest.approx(math.radians(-5))


def test_text_resynchronises_after_junk_a_cut_line_a_reply_and_an_extra_field():
    parser = layout().parser(0)
    stream = (
        b"\xff\xfe.1,2\r\n100-0,1.00,2.<ok>100-0,1.00,2.00,3.00\r\n"
        b"100-0,9.00,9.00,9.00,9\r\n100-0,nan,1,1\r\n100-0,4.00,5.00,6.00\r\n"
    )
    assert parser.feed(stream) == [(1, 2, 3), (4, 5, 6)]
    assert parser.junk_bytes > 0


def test_binary_resynchronises_and_is_not_fooled_by_sync_bytes_in_a_payload():
    first, second = binary_frame(0x5555, 1, 2, 59999), binary_frame(3, 4, 5, 0x5555)
    corrupt = first[:6] + b"\x09" + first[7:]
    stream = first[3:] + b"<ok>" + first + corrupt + second[:9] + second
    frames = layout(soc=2, sots=1).parser(0).feed(stream)
    assert frames == [(0x5555, 1, 2, 59999), (3, 4, 5, 0x5555)]


PIECES = [
    binary_frame(1, -2, 0x5555),
    b"100-0,1.50,-2.00,3.00\r\n",
    b"<ok>",
    b"U",
    b"\n",
    b"100-0,",
]
streams = st.lists(st.sampled_from(PIECES) | st.binary(max_size=300), max_size=20).map(b"".join)


@seeded
@given(streams, st.integers(1, 40), st.sampled_from([1, 2]))
def test_any_chunking_of_any_bytes_gives_the_same_frames_and_a_bounded_buffer(stream, size, soc):
    whole, chunked = layout(soc=soc).parser(0), layout(soc=soc).parser(0)
    frames = []
    for start in range(0, len(stream), size):
        frames += chunked.feed(stream[start : start + size])
        assert len(chunked.pending) <= 256
    assert frames == whole.feed(stream)


def test_an_overfull_receiver_loses_unused_groups_before_it_gains_any():
    crowded = {"sof": 2, "soc": 2, "sor": 2, "soa": 1, "som": 1, "sod": 1, "sob": 1, "mid": 0}
    assert list(needed_changes(crowded, 921600, ImuConfig(), 0).items()) == [
        ("sod", 0),
        ("sog", 1),
        ("sots", 1),
    ]
