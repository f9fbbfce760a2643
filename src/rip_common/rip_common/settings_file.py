"""Reading a YAML file of settings, with each mistake named in the user's terms."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import Reader, ReaderError

from rip_common.errors import RipError
from rip_common.files import read_bytes
from rip_common.settings import Settings, SettingsT, group_of, validate

MAX_BYTES = 200_000
MAX_DEPTH = 10


def read_settings(schema: type[SettingsT], path: Path, kind: str) -> SettingsT:
    """`kind` names the file in messages."""
    values = parse_values(read_text(path, kind), str(path), schema, kind)
    return validate(schema, values, str(path))


def read_text(path: Path, kind: str) -> str:
    data = read_bytes(path, f"the {kind}", MAX_BYTES)
    try:
        return data.decode(Reader(data).encoding or "utf-8").removeprefix("\ufeff")
    except (YAMLError, UnicodeError) as error:
        raise RipError(f"{path} is not plain UTF-8 text. Save it as UTF-8.") from error


def parse_values(text: str, source: str, schema: type[Settings], kind: str) -> dict[Any, Any]:
    values = _without_blanks(load_document(text, source, kind) or {}, schema)
    version, newest = values.get("version"), schema.model_fields["version"].default
    if isinstance(version, int) and version > newest:
        raise RipError(
            f"{source} has format version {version}, and this rip reads {newest}. Update rip."
        )
    return values


def load_document(text: str, source: str, kind: str) -> Any:
    try:
        document = round_trip_yaml().load(text)
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
        raise RipError(_explain(error, text, source, kind)) from error
    if not isinstance(document, dict | None):
        raise RipError(f"{source} is not a {kind}: it must hold 'key: value' lines.")
    return document


def round_trip_yaml() -> YAML:
    """It keeps comments, runs no tags and expands no aliases."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 200
    yaml.max_depth = MAX_DEPTH
    return yaml


def _explain(error: Exception, text: str, source: str, kind: str) -> str:
    if isinstance(error, ReaderError):
        return f"{source} has control characters in it. Save it as plain UTF-8 text."
    if isinstance(error, MaxDepthExceededError):
        return f"{source} is not a {kind}: it has over {MAX_DEPTH} levels. Check the path."
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        return f"{source}: not valid YAML. Write plain 'key: value' lines."
    place = f"{source}, line {mark.line + 1}"
    line = text.splitlines()[mark.line : mark.line + 1] or [""]
    if isinstance(error, DuplicateKeyError):
        return f"{place}: '{line[0][mark.column :].partition(':')[0]}' is there twice. Keep one."
    if "\t" in line[0]:
        return f"{place}: YAML does not allow a tab here. Use spaces."
    if "\xa0" in text:
        return f"{place}: not valid YAML. Replace the file's no-break spaces with plain ones."
    problem = getattr(error, "problem", None)
    return f"{place}: not valid YAML ({problem}). Write 'key: value' lines, indented by spaces."


def _without_blanks(values: dict[Any, Any], schema: type[Settings]) -> dict[Any, Any]:
    """A key with nothing after it means the default."""
    filled = {key: value for key, value in values.items() if value is not None}
    for key, field in schema.model_fields.items():
        if (group := group_of(field)) and isinstance(filled.get(key), dict):
            filled[key] = _without_blanks(filled[key], group)
    return filled
