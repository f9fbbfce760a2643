import os
import re
import textwrap

import pytest

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.rig_file import load_rig, load_rig_to_update, update_rig_file
from rip_common.settings_file import MAX_BYTES

TEXT = """\
# Bench 2, by the window
name: "Prüfstand"  # the old one
urdf: cad/rig.urdf

imu:
  # The battery is weak.
  gyro_bias_rad_s: 0.001  # from March

# The servo is second-hand.
motor:
  id: 7  # as labelled
  velocity_p_gain: 150
safety: {fall_angle_deg: 30}
# End.
"""
MEASURED = {"calibrated": True, "imu": {"up_axis": [1, 0, 0], "gyro_bias_rad_s": 0.02}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rig.yaml"


def refusal(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(RipError) as caught:
        load_rig(path)
    assert len(str(caught.value)) < 400
    return str(caught.value)


SAVED = {
    "plain": TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "notepad-utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "exponent": TEXT.replace("0.001", "1e-3").encode(),
    "no-last-newline": TEXT.rstrip().encode(),
    "four-spaces": TEXT.replace("\n  ", "\n    ").encode(),
    "trailing-spaces": TEXT.replace("\n", "  \n").encode(),
    "document-start": f"---\n{TEXT}".encode(),
    "blank-values": TEXT.replace("motor:\n", "notes:\nmotor:\n  baud:\n").encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_any_editors_file_reads_and_updates_alike(path, data):
    path.write_bytes(data)
    before = load_rig(path)
    assert (before.name, before.urdf) == ("Prüfstand", path.parent / "cad/rig.urdf")
    assert (before.imu.gyro_bias_rad_s, before.motor.id) == (0.001, 7)

    update_rig_file(path, MEASURED)
    imu = before.imu.model_copy(update={"up_axis": (1, 0, 0), "gyro_bias_rad_s": 0.02})
    assert load_rig(path) == before.model_copy(update={"imu": imu, "calibrated": True})
    for line in TEXT.splitlines():
        assert line.partition("#")[2] in path.read_text("utf-8")


def test_update_leaves_comments_where_they_belong_and_explains_new_keys(path):
    path.write_bytes(SAVED["crlf"])
    update_rig_file(path, MEASURED)
    once = path.read_bytes()
    assert b"\r\n\r\n# The servo is second-hand.\r\nmotor:\r\n" in once
    assert re.search(rb"up_axis: \[1, 0, 0\] +# the sensor axis that points up", once)
    assert once.count(b"\n") == once.count(b"\r\n")
    update_rig_file(path, MEASURED)
    assert path.read_bytes() == once


@pytest.mark.parametrize(
    "text",
    ["", "# mine\n", "---\n# mine\n", "{}", "imu:  # mine\n", '{"imu": {"baud": 9600}}'],
)
def test_update_of_a_nearly_empty_file(path, text):
    path.write_text(text)
    update_rig_file(path, MEASURED)
    assert load_rig(path).imu.up_axis == (1, 0, 0)
    assert ("# mine" in path.read_text()) == ("# mine" in text)


def test_a_list_on_several_lines_keeps_its_comments(path):
    path.write_text("imu:\n  up_axis:\n  - 0  # x\n  - 0\n  - 1\n# The servo.\nmotor: {id: 2}\n")
    update_rig_file(path, MEASURED)
    assert load_rig(path).imu.up_axis == (1, 0, 0)
    assert all(words in path.read_text() for words in ("# x\n", "# The servo.\nmotor:"))


def test_removing_a_key_keeps_its_comment(path):
    path.write_text(TEXT)
    update_rig_file(path, {"motor": {"id": None, "velocity_p_gain": None}})
    assert load_rig(path).motor == Rig().motor
    assert "# as labelled" in path.read_text()


def test_update_keeps_a_link_and_the_permissions(path, tmp_path):
    real = tmp_path / "real.yaml"
    real.write_text(TEXT)
    real.chmod(0o640)
    path.symlink_to(real)
    update_rig_file(path, MEASURED)
    assert path.is_symlink()
    assert load_rig(real).calibrated
    assert real.stat().st_mode & 0o777 == 0o640


def test_failed_update_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path.write_text(TEXT)
    with pytest.raises(RipError, match=r"motor\.id"):
        update_rig_file(path, {"motor": {"id": 999}})
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(RipError, match="No space left"):
        update_rig_file(path, MEASURED)
    assert path.read_text() == TEXT
    assert list(path.parent.iterdir()) == [path]


def test_what_is_about_to_be_replaced_need_not_be_valid(path):
    assert load_rig_to_update(path.parent / "new" / "rig.yaml") == Rig()
    path.write_text("name: mine\nimu:\n  up_axis: [0, 0, 0]\n")
    assert load_rig_to_update(path, ["imu.up_axis"]).name == "mine"
    update_rig_file(path, MEASURED)
    assert load_rig(path).imu.up_axis == (1, 0, 0)
    with pytest.raises(RipError, match="Cannot write"):
        load_rig_to_update(path / "under-a-file.yaml")


def test_a_date_or_number_as_a_name_is_text(path):
    path.write_text("name: 2\nnotes: 2027-01-31\n")
    assert (load_rig(path).name, load_rig(path).notes) == ("2", "2027-01-31")


def bomb(template):
    lines = [f"a{n + 1}: &a{n + 1} " + template % ", ".join([f"*a{n}"] * 9) for n in range(12)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


REFUSED = {
    "misspelt": ("motor:\n  velocty_p_gain: 5", "Did you mean 'motor.velocity_p_gain'?"),
    "capitals": ("IMU:\n  port: x", "Did you mean 'imu'?"),
    "not-indented": ("motor:\nid: 3", "no setting 'id'. Did you mean 'motor.id'?"),
    "dotted": ("motor.id: 3", "Write 'id:', indented under 'motor:'."),
    "wrong-heading": ("imu:\n  max_turns: 3", "Did you mean 'safety.max_turns'?"),
    "no-break-space": ("motor:\n\xa0\xa0id: 3", r"'\xa0\xa0id'. Did you mean 'motor.id'?"),
    "pasted": ("name: a\nnotes:\xa0b\nversion: 1", "no-break spaces"),
    "quoted-number": ('motor:\n  direction: "1"', "with no quotes"),
    "number-as-key": ("1: 2", "no setting '1'"),
    "tab": ("motor:\n\tid: 3", "line 2: YAML does not allow a tab"),
    "twice": ("motor:\n  id: 3\n  id: 4", "line 3: 'id' is there twice"),
    "heading-twice": ("imu:\n  baud: 9600\nimu:\n  port: x", "line 3: 'imu' is there twice"),
    "newer": ("version: 2\nlasers: 3", "format version 2, and this rip reads 1. Update rip"),
    "decimal-comma": ("imu:\n  gyro_bias_rad_s: 0,01", "'imu.gyro_bias_rad_s' is '0,01'"),
    "not-finite": ("imu:\n  up_axis: [0, 0, .nan]", "'imu.up_axis' is nan"),
    "negative": ("safety:\n  max_turns: -1", "'safety.max_turns' is -1"),
    "no-space": ("motor:\n  id:3", "'motor' is 'id:3', but it must hold 'key: value' lines"),
    "open-bracket": ("imu:\n  up_axis: [0, 0, 1\n", "not valid YAML"),
    "list": ("- 1", "not a rig file"),
    "tag": ("name: !!python/name:os.getcwd", "must be a valid string"),
    "bad-tagged-value": ("calibrated: !!bool maybe", "not valid YAML"),
    "own-child": ("imu: &a {port: [*a]}", "'imu.port' is"),
    "latin-1": ("name: Prüfstand".encode("latin-1"), "Save it as UTF-8"),
    "utf-16-without-mark": ("name: a".encode("utf-16-le"), "UTF-8"),
    "alias-bomb": (bomb("[%s]"), "no setting 'a0'"),
    "alias-bomb-as-a-value": ("name:\n" + textwrap.indent(bomb("[%s]"), "  "), "a group of"),
    "merge-bomb": (bomb("{<<: [%s]}"), "no setting 'a0'"),
    "deep": ("name: " + "[" * 100, "levels"),
    "many": ("name: [" + "1," * 1000 + "]", "'name' is [1, 1,"),
    "long-key": ("k" * 1000 + ": 1", "no setting"),
    "huge": (" " * (MAX_BYTES + 1), "too large"),
}


@pytest.mark.parametrize(("content", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_cause(path, content, cause):
    assert cause in refusal(path, content)


def test_only_the_default_drivers_are_held_to_their_devices_baud_rates(path):
    path.write_text("motor: {driver: stepper, baud: 250000}")
    assert load_rig(path).motor.baud == 250000
    path.write_text("motor: {baud: 250000}")
    with pytest.raises(RipError, match="one of 9600, 57600"):
        load_rig(path)
