import math
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

from policy_samples import RSL_RL, from_text, linear, save_bare
from rip_common.errors import RipError
from rip_policy.export import mlp_model
from rip_policy.model import load_policy

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.fixture
def path(tmp_path):
    shutil.copytree(RSL_RL.parent, tmp_path / "export", copy_function=shutil.copyfile)
    return tmp_path / "export" / "policy.onnx"


@pytest.fixture
def weights(path):
    return path.with_suffix(".onnx.data")


@pytest.fixture
def refused(path, capfd):
    def check(message, overrides=()):
        with pytest.raises(RipError, match=message):
            load_policy(path, overrides)
        assert capfd.readouterr().err == ""

    return check


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
        (pickle.dumps({"actor": 1}), "checkpoint.*Export it"),
        (b"<!DOCTYPE html>", "not an ONNX file"),
    ],
)
def test_files_that_are_not_onnx(content, message, path, refused):
    path.write_bytes(content)
    refused(message)


def test_the_folder_of_an_export(path, refused):
    path.unlink()
    path.mkdir()
    refused("is a folder. Give the .onnx file")


def test_a_torch_archive(path, refused):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model_150/data.pkl", b"")
    refused("checkpoint")


@pytest.mark.parametrize("whole", [RSL_RL.read_bytes(), linear({}).SerializeToString()], ids=len)
def test_a_file_cut_anywhere(whole, path, refused):
    for length in (*range(1, len(whole), 37), len(whole) - 6):
        path.write_bytes(whole[:length])
        refused("truncated")


def test_damaged_text_in_the_metadata(path, refused):
    model = linear({})
    onnx.helper.set_model_props(model, {"note": "hello"})
    path.write_bytes(model.SerializeToString().replace(b"hello", b"hel\xffo"))
    refused("damaged")


def test_missing_weights_are_not_taken_from_the_working_folder(weights, refused, monkeypatch):
    monkeypatch.chdir(RSL_RL.parent)
    weights.unlink()
    refused(r"policy\.onnx\.data, which is missing")


@pytest.mark.parametrize(("content", "message"), [(LFS_POINTER, "LFS"), (bytes(4000), "truncated")])
def test_bad_weights(content, message, weights, refused):
    weights.write_bytes(content)
    refused(rf"policy\.onnx\.data.*{message}")


@pytest.mark.parametrize("location", ["../outside", "{tmp}/outside", "link", "folder_link/outside"])
@pytest.mark.parametrize("in_a_node", [False, True])
def test_weights_outside_the_folder(location, in_a_node, tmp_path, path, weights, refused):
    shutil.copy(weights, tmp_path / "outside")
    (path.parent / "link").symlink_to(tmp_path / "outside")
    (path.parent / "folder_link").symlink_to(tmp_path)
    model = onnx.load(path, load_external_data=False)
    tensor = model.graph.initializer[0]
    tensor.external_data[0].value = location.format(tmp=tmp_path)
    if in_a_node:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
        del model.graph.initializer[0]
    save_bare(model, path)
    refused("outside its folder")


def test_links_into_a_folder_of_blobs_are_not_outside(tmp_path, path, weights):
    digest = load_policy(path).sha256
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate((path, weights)):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    assert load_policy(path).sha256 == digest


def test_newer_versions(path, refused):
    model = linear({})
    model.opset_import[0].version = 99
    save_bare(model, path)
    refused("opset 99, newer.*opset 18")
    model.ir_version, model.opset_import[0].version = 77, 11
    save_bare(model, path)
    refused("IR version 77, newer")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear({}, width=45), "takes 45 inputs.*gives 28.*--contract taps="),
        (linear({0: math.nan}), "non-finite"),
        (linear({}, offset=math.inf), "non-finite"),
        (mlp_model([(np.ones((12, 28)), np.ones(12))]), "one continuous action"),
    ],
    ids=["width", "nan", "inf", "actions"],
)
def test_networks_for_something_else(model, message, path, refused):
    save_bare(model, path)
    refused(message)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("four_inputs.onnx", r"4 inputs.*What are they\?.*observation=.*sin_pole.*arm_rate"),
        ("six_actions.onnx", "gives 6 actions.*another robot's policy"),
    ],
)
def test_a_contract_is_advised_only_where_one_can_help(name, message):
    with pytest.raises(RipError, match=message) as caught:
        load_policy(Path(__file__).parent / "data" / name)
    assert ("--contract" in str(caught.value)) == ("four" in name)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            "g (float[1,28] x, float[1,1] privileged) => (float[1,1] y, float[1,1] v)"
            "{ y = ReduceSum(x) v = Neg(privileged) }",
            "extra inputs.*privileged",
        ),
        (
            "g (float[1,28] x, int64[1] step) => (float[1,1] y) { y = ReduceSum(x) }",
            "extra inputs.*step",
        ),
        ("g (float[1,28] x) => (int64[1,1] y) { y = ArgMax<axis=1>(x) }", "continuous"),
        ("g (float[1,28] x) => (float[1,1] value) { value = ReduceSum(x) }", "not the critic"),
        ("g (float[99999999,28] x) => (float[1,1] y) { y = ReduceSum(x) }", "too large"),
        ("g (float[1,28] x) => (float[1,1] y) { y = Homemade(x) }", "Homemade"),
        (
            "g (float[1,n] x) => (float[1,1] y) <float[2,1] w = {1, 2}> { y = MatMul(x, w) }",
            "does not run on an observation of 28",
        ),
    ],
)
def test_signatures_that_cannot_be_served(graph, message, path, refused):
    from_text(graph, path)
    refused(message)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"rip.contract": '{"version": 3, "new": 1}'}, "version 3.*Update rip"),
        ({"rip.pairs": '{"version": 2}'}, "version 2.*Update rip"),
        ({"rip.contract": "[" * 100_000}, "not valid JSON"),
        ({"rip.contract": '{"rate_hz": NaN}'}, "rate_hz"),
        ({"rip.contract": '{"taps": [0]}'}, "gives 10"),
        ({"rip.pairs": '{"pairs": [{"observation": [1], "action": 0}]}'}, "another width"),
    ],
)
def test_bad_metadata(metadata, message, path, refused):
    model = linear({})
    onnx.helper.set_model_props(model, metadata)
    save_bare(model, path)
    refused(message)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rate=250", "Did you mean 'rate_hz'"),
        ("rate_hz", "KEY=VALUE"),
        ("rate_hz=2000", "1000"),
        ("taps=0,ten", "ten"),
        ("taps=0,10", "takes 28 inputs.*gives 14"),
    ],
)
def test_bad_flags(override, message, refused):
    refused(message, [override])
