"""From a user's file to one self-contained ONNX model, or to the reason why there is none."""

import hashlib
import importlib.machinery
import importlib.util
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rip_common.errors import RipError
from rip_common.files import read_bytes

MAX_BYTES = 500_000_000

_LFS_POINTER = b"version https://git-lfs"
_ZIP_OR_PICKLE = (b"PK\x03\x04", b"\x80")
_IR_VERSION_FIELD = b"\x08"  # how every ONNX file begins
_EXTERNAL_DATA_KEY = b"location"  # in every tensor that is stored elsewhere


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    data: bytes  # self-contained: weights from other files are inside
    sha256: str  # of the model's file followed by its weights' files


def read_onnx(path: Path) -> OnnxFile:
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises in a closed folder)
        raise RipError(f"{path} is a folder. Give the .onnx file, such as exported/policy.onnx.")
    data = _read(path, "the policy")
    if data.startswith(_ZIP_OR_PICKLE):
        raise RipError(
            f"{path} is a training checkpoint (.pt, .pth or .zip), not an ONNX file. "
            "Export it: Isaac Lab's play.py writes exported/policy.onnx."
        )
    if not data.startswith(_IR_VERSION_FIELD):
        raise RipError(f"{path} is not an ONNX file. Give the .onnx file that the trainer exports.")
    digest = hashlib.sha256(data)
    if _EXTERNAL_DATA_KEY in data:
        data, weight_files = _with_weights_inside(path, data)
        for weights in weight_files:
            digest.update(weights)
    return OnnxFile(path, data, digest.hexdigest())


def _read(path: Path, what: str) -> bytes:
    data = read_bytes(path, what, MAX_BYTES)
    if not data:
        raise RipError(f"{path} is empty. Copy or export it again.")
    if data.startswith(_LFS_POINTER):
        raise RipError(
            f"{path} is a Git LFS pointer, not {what}. Run 'git lfs pull' in its repository."
        )
    return data


def damaged(path: Path) -> RipError:
    return RipError(f"{path} is truncated or damaged. Copy or export it again, in binary mode.")


def parse_model(path: Path, data: bytes) -> Any:
    model = onnx_schema().ModelProto()
    try:
        model.ParseFromString(data)
    except Exception as error:  # protobuf's own
        raise damaged(path) from error
    return model


def _with_weights_inside(path: Path, data: bytes) -> tuple[bytes, list[bytes]]:
    model = parse_model(path, data)
    files: dict[str, bytes] = {}
    total_bytes = 0
    for tensor in _tensors(model):
        if tensor.data_location != tensor.EXTERNAL:
            continue
        place = {entry.key: entry.value for entry in tensor.external_data}
        try:
            name = place["location"]
            if name not in files:
                files[name] = _read(_weights_path(path, name), "the policy's weights")
            start = int(place.get("offset", 0))
            length = int(place.get("length", len(files[name]) - start))
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(path) from error
        if not 0 <= start <= start + length <= len(files[name]):
            raise RipError(
                f"{name}, which holds the weights of {path}, is truncated or from another export. "
                "Copy both files again."
            )
        total_bytes += length
        if total_bytes > MAX_BYTES:
            raise RipError(
                f"{path} has over {MAX_BYTES / 1e6:g} MB of weights. Export a smaller network."
            )
        tensor.raw_data = files[name][start : start + length]
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return model.SerializeToString(), list(files.values())


@cache
def onnx_schema() -> Any:
    """ONNX's protobuf classes alone: the whole package would add a second to the robot's start."""
    package = importlib.util.find_spec("onnx")
    assert package
    spec = importlib.machinery.PathFinder.find_spec(
        "onnx.onnx_ml_pb2", package.submodule_search_locations
    )
    assert spec and spec.loader
    schema = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(schema)
    return schema


def _tensors(message: Any) -> Iterator[Any]:
    """Wherever they are: initialisers, attributes, subgraphs, functions and sparse tensors."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(child)


def _weights_path(model_path: Path, name: str) -> Path:
    # A model that is a link, as in a Hugging Face cache, has its own folder and its target's.
    folder, targets_folder = model_path.parent.resolve(), model_path.resolve().parent
    try:
        beside = folder / name if (folder / name).exists() else targets_folder / name
        path = beside.resolve()
        found = path.is_file()
    except (OSError, RuntimeError):  # a loop of links, or a name that cannot be a file's
        path, found = folder, False
    if not (path.is_relative_to(folder) or path.is_relative_to(targets_folder)):
        raise RipError(
            f"{model_path} wants its weights from {name!r}, which leads outside its folder and is "
            "not read. Put the file itself beside the model, or export the model as one file."
        )
    if not found:
        raise RipError(
            f"{model_path} keeps its weights in a second file, {name}, which is missing. "
            f"Copy it from the export into {folder}, under that name."
        )
    return path
