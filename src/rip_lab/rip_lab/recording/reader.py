"""Reading a recording, or as much of it as is whole."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Footer, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from rip_common.errors import RipError
from rip_common.tick import CDR_HEADER, tick_dtype, unpack_batch
from rip_lab.recording.contents import Recording
from rip_lab.recording.migration import migrate_states, with_code
from rip_telemetry.recording import records
from rip_telemetry.recording.records import Diagnostic, ParameterChange, RunInfo, StateChange
from rip_telemetry.tick_widths import concatenate_ticks

MAX_TICKS = 22_000_000  # 12 hours at 500 Hz
_MAX_RECORD_BYTES = 2**28
_MAX_DIAGNOSTICS = 500_000  # over 12 hours of a stack's
_BARE_TICK = tick_dtype(0)
_WIDTH_BYTES = slice(records.tick_size(0) - 4, records.tick_size(0))
_MANY_DIAGNOSTICS = f"Only the first {_MAX_DIAGNOSTICS:,} diagnostics are read."
_ADVICE = "Give a folder made by --record, or one saved after a fall."


def read_recording(path: Path | str, *, observations: bool = True) -> Recording:
    """`path` is a bag's folder or a file in it. Leaving `observations` out halves the memory."""
    path = Path(path).expanduser()
    reader = _Reader(path, observations)
    try:
        for file in _mcap_files(path):
            reader.read(file)
    except OSError as error:
        raise RipError(f"Cannot read {path}: {error.strerror}. {_ADVICE}") from error
    return reader.finish()


def _mcap_files(path: Path) -> list[Path]:
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        return [path]
    if found := [file for file in folder.iterdir() if file.suffix == ".mcap"]:
        return sorted(found, key=lambda file: [*map(int, re.findall(r"\d+", file.stem))])
    if inner := sorted(folder.glob("*/*.mcap")):
        raise RipError(f"{path} is a folder of recordings. Name one, such as {inner[-1].parent}.")
    if any(folder.glob("*.mcap.zstd")):
        raise RipError(f"{path} is compressed file by file. Unpack each first: unzstd FILE")
    if any(folder.glob("*.db3")):
        raise RipError(f"{path} is an SQLite bag, and rip's recordings are MCAP. {_ADVICE}")
    raise RipError(f"There is no .mcap file in {path}. {_ADVICE}")


def _summarised_channels(file: Path) -> list[McapRecord]:
    """Otherwise they are only in the first chunk, and damage to that would cost all the others."""
    with file.open("rb") as stream:
        try:
            summary = SeekingReader(stream, record_size_limit=_MAX_RECORD_BYTES).get_summary()
        except Exception:  # reading from the start says what is wrong
            return []
    return [*summary.schemas.values(), *summary.channels.values()] if summary else []


@lru_cache(maxsize=16)
def _stored_types(name: str, definition: bytes) -> Typestore:
    types = get_typestore(Stores.EMPTY)
    types.register(get_types_from_msg(definition.decode(), name))
    return types


class _Reader:
    def __init__(self, path: Path, observations: bool) -> None:
        self._recording = Recording(path)
        self._observations = observations
        self._parts: list[tuple[bytearray, np.dtype[Any]]] = []  # of one width each
        self._tick_bytes = bytearray()  # the last of those
        self._tick_count = 0
        self._dtype = _BARE_TICK
        self._topics: set[str] = set()
        self._tick_topics: set[str] = set()
        self._tick_shape: tuple[int, bytes] | None = None  # size and width, as stored
        self._version_1_states: list[StateChange] = []
        self._diagnostics: list[tuple[int, Diagnostic]] = []  # with their ROS times

    def read(self, file: Path) -> None:
        schemas: dict[int, Schema] = {}
        handlers: dict[int, Callable[[Message], None]] = {}
        for record in chain(_summarised_channels(file), self._whole_records(file)):
            if isinstance(record, Message):
                if self._tick_count >= MAX_TICKS:
                    note = (
                        f"Only the first {MAX_TICKS:,} ticks are read, and not all of {file.name}."
                    )
                    self._recording.damage.append(note)
                    return
                if handler := handlers.get(record.channel_id):
                    handler(record)
            elif isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                self._topics.add(record.topic)
                schema = schemas.get(record.schema_id)
                if schema and schema.name in (records.TICK, records.TICK_BATCH):
                    self._note_tick_topic(record.topic)
                if schema and schema.name in (*records.TOPICS, records.TICK_BATCH):
                    handlers[record.id] = self._handler(schema)
            elif isinstance(record, Footer) and not record.summary_start:
                self._recording.damage.append(
                    f"{file.name} was never closed: a kill or a full disk ended it, or it is "
                    "still being written."
                )
            elif isinstance(record, Metadata) and record.name == records.FORMAT_NAME:
                self._check_version(record.metadata.get("version"))

    def finish(self) -> Recording:
        recording = self._recording
        if not self._tick_bytes:
            if self._topics and not self._tick_topics:
                topics = ", ".join(sorted(self._topics)[:8])
                raise RipError(
                    f"{recording.path} is not a rip recording: it holds {topics}. {_ADVICE}"
                )
            reasons = " ".join([f"{recording.path} holds no ticks.", *recording.damage])
            raise RipError(f"{reasons} Record again, with the sensor sending.")
        parts = [np.frombuffer(*each) for each in self._parts]
        recording.ticks = concatenate_ticks(parts) if parts[1:] else parts[0]
        self._place_switches()
        if not any(each.values for each in recording.parameters):
            recording.parameters = []
        start_s = float(recording.ticks["time_s"][0])
        recording.diagnostics = [
            replace(each, time_s=start_s + (time_ns - recording.started_ns) / 1e9)
            for time_ns, each in self._diagnostics
        ]
        recording.states += migrate_states(self._version_1_states)
        return recording

    def _place_switches(self) -> None:
        """News of a switch may be stored a little before or after its place among the ticks."""
        recording, earliest = self._recording, 0
        for at, info in enumerate(recording.infos):
            if at and info.switched_s:
                later_s = recording.ticks["time_s"][earliest:]
                earliest += int(np.searchsorted(later_s, info.switched_s, "right"))
            elif at:
                earliest = max(earliest, recording.first_ticks[at])
            recording.first_ticks[at] = earliest

    def _whole_records(self, file: Path) -> Iterator[McapRecord]:
        """Skips damaged chunks, and stops where the file is cut."""
        damage, bad_chunks = self._recording.damage, 0
        with file.open("rb") as stream:
            if not MCAP0_MAGIC.startswith(stream.read(len(MCAP0_MAGIC))):
                raise RipError(f"{file} is not an MCAP file. {_ADVICE}")
            stream.seek(0)
            reader = StreamReader(stream, emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES)
            # What the library raises on bad bytes depends on the field or codec that they hit.
            try:
                for record in reader.records:
                    if not isinstance(record, Chunk):
                        yield record
                        continue
                    try:
                        inner = breakup_chunk(record, validate_crc=True)
                    except Exception:
                        inner, bad_chunks = [], bad_chunks + 1
                    yield from inner
            except Exception:
                damage.append(f"{file.name} is cut short after {stream.tell():,} bytes.")
        if bad_chunks:
            damage.append(f"Damaged chunks of {file.name} that were left out: {bad_chunks}.")

    def _note_tick_topic(self, topic: str) -> None:
        self._tick_topics.add(topic)
        if len(self._tick_topics) > 1:
            raise RipError(
                f"{self._recording.path} holds the ticks of more than one stack: "
                f"{' and '.join(sorted(self._tick_topics))}. Keep one, with ros2 bag convert."
            )

    def _check_version(self, version: str | None) -> None:
        if version not in [str(each + 1) for each in range(records.FORMAT_VERSION)]:
            raise RipError(
                f"{self._recording.path} is in recording format {version}, and this rip reads "
                f"up to format {records.FORMAT_VERSION}. Update rip."
            )

    def _handler(self, schema: Schema) -> Callable[[Message], None]:
        if schema.name == records.TICK:
            return lambda message: self._add_tick(message.data[len(CDR_HEADER) :], message.log_time)

        def decode_and_add(message: Message) -> None:
            try:
                if schema.name == records.TICK_BATCH:
                    for tick in unpack_batch(message.data)[1]:
                        self._add_tick(tick.tobytes(), message.log_time)
                else:
                    types = _stored_types(schema.name, schema.data)
                    decoded = types.deserialize_cdr(message.data, schema.name)
                    self._add_decoded(schema.name, decoded, message.log_time)
            except Exception as error:
                raise RipError(
                    f"{self._recording.path} holds a {schema.name} that rip did not write, or "
                    f"one that was compressed by itself. {_ADVICE}"
                ) from error

        return decode_and_add

    def _add_decoded(self, kind: str, message: Any, time_ns: int) -> None:
        if kind == records.RUN_INFO:
            stored = {
                name: getattr(message, name, blank) for name, blank in vars(RunInfo()).items()
            }
            self._recording.info = RunInfo(**stored)  # version 1 lacks the last fields
            self._recording.infos.append(self._recording.info)
            self._recording.first_ticks.append(self._tick_count)
        elif kind == records.PARAMETERS:
            self._recording.parameters.append(ParameterChange.from_message(message))
        elif kind == records.DIAGNOSTICS:
            if len(self._diagnostics) < _MAX_DIAGNOSTICS:
                statuses = records.from_diagnostic_array(message, 0.0)
                self._diagnostics += [(time_ns, each) for each in statuses]
            elif _MANY_DIAGNOSTICS not in self._recording.damage:
                self._recording.damage.append(_MANY_DIAGNOSTICS)
        # The stored type tells the version, as a bag made by `ros2 bag` has no record of it.
        elif hasattr(message, "code"):
            self._recording.states.append(records.from_message(StateChange, message))
        else:
            self._version_1_states.append(with_code(message))

    def _add_tick(self, body: bytes, time_ns: int) -> None:
        if not self._tick_count:
            self._recording.started_ns = time_ns
        # In a batch, padding can make two widths the same size.
        if (shape := (len(body), body[_WIDTH_BYTES])) != self._tick_shape:
            self._start_part(body)
            self._tick_shape = shape
        size = self._dtype.itemsize
        self._tick_bytes += body[:size].ljust(size, b"\0")
        self._tick_count += 1

    def _start_part(self, body: bytes) -> None:
        head = np.frombuffer(body.ljust(_BARE_TICK.itemsize), _BARE_TICK, count=1)
        width = int(head["observation_width"][0])
        if width > len(body) or not 0 <= len(body) - records.tick_size(width) < 8:
            raise RipError(f"The ticks in {self._recording.path} are not rip's. {_ADVICE}")
        self._dtype = tick_dtype(width if self._observations else 0)
        if self._observations or not self._parts:
            self._tick_bytes = bytearray()
            self._parts.append((self._tick_bytes, self._dtype))
