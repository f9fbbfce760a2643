"""Reading a rig file, and updating it without losing what its owner wrote."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from rip_common.errors import RipError
from rip_common.files import write_atomically
from rip_common.rig import Rig
from rip_common.settings import Settings, group_of, validate
from rip_common.settings_file import load_document, parse_values, read_text, round_trip_yaml

_VERSION = Rig().version
_KIND = "rig file"
_NEW_FILE = "# A rig, for rip. Whatever is left out is as on the reference rig.\n"


def load_rig(path: Path | None) -> Rig:
    """With no path, the reference rig."""
    if path is None:
        return Rig()
    return _located(parse_rig(read_rig_text(path), str(path)), path)


def load_rig_to_update(path: Path, replaced_keys: Iterable[str] = ()) -> Rig:
    """For a command that will write the file, so that it fails before its work and not after.

    The file may be missing. What it has under `replaced_keys`, such as "imu.up_axis", is ignored.
    """
    folder = next(each for each in path.resolve().parents if os.path.lexists(each))
    exists = os.path.exists(path)  # noqa: PTH110 (Path.exists raises in a closed folder)
    writable = folder.is_dir() and os.access(folder, os.W_OK)
    if not writable or (exists and not os.access(path, os.W_OK)):
        raise RipError(f"Cannot write {path}. Make it writable, or choose another place.")
    values = parse_values(read_rig_text(path), str(path), Rig, _KIND) if exists else {}
    for key in replaced_keys:
        heading, _, name = key.rpartition(".")
        if isinstance(section := values.get(heading) if heading else values, dict):
            section.pop(name, None)
    return _located(validate(Rig, values, str(path)), path)


def read_rig_text(path: Path) -> str:
    return read_text(path, _KIND)


def parse_rig(text: str, source: str) -> Rig:
    return validate(Rig, parse_values(text, source, Rig, _KIND), source)


def update_rig_file(path: Path, changes: Mapping[str, Any]) -> None:
    """Sets the nested `changes`, keeping the user's other settings and comments.

    A new key gets its description as a comment. A value of None leaves the key blank.
    """
    text = read_rig_text(path) if path.exists() else _NEW_FILE
    output = io.StringIO(newline="\r\n" if "\r\n" in text else "\n")
    text = "\n".join([*text.splitlines(), ""])
    document = load_document(text, str(path), _KIND)
    if document is None:  # comments need a key to stay with
        document = load_document(f"{text}version: {_VERSION}\n", str(path), _KIND)
    _merge(document, {"version": _VERSION, **changes}, Rig)
    round_trip_yaml().dump(document, output)
    parse_rig(output.getvalue(), f"The new settings for {path}")
    write_atomically(path, output.getvalue().encode())


def _located(rig: Rig, path: Path) -> Rig:
    """The files that a rig file names are relative to it."""

    def locate(named: Path | str) -> Path:
        return path.parent / os.path.expanduser(named)  # noqa: PTH111 (Path's raises on ~nobody)

    changes: dict[str, Any] = {"urdf": locate(rig.urdf)} if rig.urdf else {}
    for key, device in (("imu", rig.imu), ("motor", rig.motor)):
        if device.driver_is_a_file:
            changes[key] = device.model_copy(update={"driver": str(locate(device.driver))})
    return rig.model_copy(update=changes)


def _merge(section: CommentedMap, changes: Mapping[str, Any], schema: type[Settings]) -> None:
    section.fa.set_block_style()  # braces leave no room for comments
    # Under a heading new keys go first: the comments after its last key are the next heading's.
    position = len(section) if schema is Rig else 0
    for key, value in changes.items():
        field = schema.model_fields[key]
        if key not in section:
            if value is None:
                continue
            section.insert(position, key, None, comment=field.description)
            position += 1
        group = group_of(field)
        # A group without descriptions, such as an estimate, reads best on one line.
        if value and group and any(each.description for each in group.model_fields.values()):
            if not isinstance(section[key], Mapping):
                section[key] = CommentedMap()
            _merge(section[key], value, group)
        elif isinstance(section[key], list) and isinstance(value, list | tuple):
            _fill(section[key], value)
        elif value != {}:
            section[key] = _on_one_line(value)


def _fill(old: list[Any], new: Sequence[Any]) -> None:
    """In place, because a list written over several lines holds the comments below it."""
    del old[len(new) :]
    old.extend(new[len(old) :])
    for index, value in enumerate(new):
        old[index] = value


def _on_one_line(value: Any) -> Any:
    collection: CommentedMap | CommentedSeq
    if isinstance(value, Mapping):
        collection = CommentedMap(value)
    elif isinstance(value, list | tuple):
        collection = CommentedSeq(value)
    else:
        return value
    collection.fa.set_flow_style()
    return collection
