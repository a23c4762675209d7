"""Files, against the safetensors and gguf packages, real models and llama.cpp's programs."""

import json
import os
import resource
import subprocess

import gguf
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from llama_programs import llama_cpp
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import tensoryard as ty

DENSE = [
    *[torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.uint32, torch.int64],
    *[
        torch.float8_e4m3fn,
        torch.float8_e5m2,
        torch.half,
        torch.bfloat16,
        torch.float,
        torch.double,
    ],
]
AWKWARD = '{0} %s "\\ \n\x1b[2J \u00e9\U0001f600'


def stored(tensor):
    return tensor.bytes().numpy().tobytes()


def assert_same_safetensors(path):
    ours = ty.open(path)
    with safe_open(path, "pt") as theirs:
        assert ours.metadata == (theirs.metadata() or {})
        assert sorted(ours) == sorted(theirs.keys())
        for name, tensor in ours.items():
            wanted = theirs.get_tensor(name)
            assert tuple(tensor.shape) == wanted.shape, name
            assert torch.from_dlpack(ty.copy(tensor, dtype=tensor.dtype)).dtype == wanted.dtype
            assert stored(tensor) == wanted.reshape(-1).view(torch.uint8).numpy().tobytes(), name


def assert_same_gguf(*parts):
    ours, theirs = ty.open(parts[-1]), [gguf.GGUFReader(part) for part in parts]
    assert ours.metadata == {
        key: field.contents()
        for key, field in theirs[0].fields.items()
        if not key.startswith(("GGUF.", "split."))
    }
    tensors = [tensor for part in theirs for tensor in part.tensors]
    assert list(ours) == [each.name for each in tensors]
    for wanted in tensors:
        tensor = ours[wanted.name]
        assert str(tensor.dtype) == wanted.tensor_type.name.lower()
        assert list(tensor.shape) == wanted.shape[::-1].tolist()
        assert stored(tensor) == wanted.data.tobytes(), wanted.name


@pytest.mark.parametrize(
    "model",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "sentence-transformers/all-MiniLM-L6-v2",  # has integers
        "timm/resnet18.a1_in1k",  # has scalars, and four axes
    ],
)
def test_real_safetensors_read_as_with_the_package(model):
    assert_same_safetensors(hf_hub_download(model, "model.safetensors"))


def test_safetensors_of_every_dtype_go_both_ways(tmp_path):
    tensors = {
        f"{dtype} {shape}{AWKWARD}": (100 * torch.rand(shape)).to(dtype)
        for dtype in DENSE
        for shape in [(), (3,), (0, 2), (2, 1, 2, 1, 2, 1, 2, 3)]
    }
    save_file(tensors, tmp_path / "theirs.safetensors", {AWKWARD: AWKWARD})
    assert_same_safetensors(tmp_path / "theirs.safetensors")
    ty.save(tmp_path / "ours.safetensors", ty.open(tmp_path / "theirs.safetensors"), {"": AWKWARD})
    assert_same_safetensors(tmp_path / "ours.safetensors")
    torch.testing.assert_close(load_file(tmp_path / "ours.safetensors"), tensors, rtol=0, atol=0)


def test_what_llama_cpp_quantizes_and_splits_reads_as_with_the_package(tmp_path, llama_model):
    llama_cpp("llama-quantize", llama_model, tmp_path / "whole.gguf", "q4_k_m")
    assert_same_gguf(tmp_path / "whole.gguf")
    llama_cpp(
        "llama-gguf-split", "--split-max-tensors", 100, tmp_path / "whole.gguf", tmp_path / "m"
    )
    assert_same_gguf(*sorted(tmp_path.glob("m-*")))


def test_the_gguf_package_reads_what_we_write(tmp_path):
    x = np.random.default_rng(0).standard_normal((3, 256), np.float32)
    tensors = {
        **{name: ty.cast(x, dtype=name) for name in ["f16", "bf16", "f64", "i8", "i16", "i64"]},
        **{name: ty.quantize(x, dtype=name) for name in ["q4_0", "q8_0", "q2_k", "q6_k", "mxfp4"]},
        AWKWARD: x.T,
        "scalar": np.array(2, np.float32),
        "none": x[:0],
        "four axes": x.reshape(3, 2, 4, 32),
    }
    metadata = {
        "general.alignment": 64,
        AWKWARD: AWKWARD,
        "numbers": [-1, 2**40],
        "words": ["", "a"],
        "flag": True,
        "real": 0.1,
    }
    ty.save(tmp_path / "ours.gguf", tensors, metadata)
    assert_same_gguf(tmp_path / "ours.gguf")
    assert ty.open(tmp_path / "ours.gguf").metadata == metadata


@pytest.mark.parametrize(
    ("start", "item", "count", "reason"),
    [
        ("{", '"%x":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},', 2**20, "1048576 tensors"),
        ('{"weight_map":{', '"%x":"shard.safetensors",', 2**20, "1048576 tensors"),
        ('{"a":{"unknown":[', "{},%.0s", 2**24, "16777216 values"),
    ],
    ids=["header", "index", "values"],
)
def test_json_whose_counts_show_only_at_its_end_is_refused_in_1_gib(
    tmp_path, start, item, count, reason
):
    text = (start + "".join(item % n for n in range(count + 1))).encode()
    length = b"" if "weight_map" in start else len(text).to_bytes(8, "little")
    (tmp_path / "model").write_bytes(length + text)
    done = subprocess.run(
        [os.environ["TENSORYARD_BIN"], "inspect", tmp_path / "model"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert reason in done.stderr


def test_a_real_model_lists_and_runs(tensoryard, tmp_path):
    model = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    weights = load_file(model)
    listed = json.loads(tensoryard("inspect", model, "--json"))["tensors"]
    assert {each["name"]: each["shape"] for each in listed} == {
        name: list(each.shape) for name, each in weights.items()
    }

    table, up = "model.embed_tokens.weight", "model.layers.0.mlp.up_proj.weight"
    tensoryard(
        "run",
        "linear",
        f"{model}:{table}[100:900:8]",
        f"{model}:{up}",
        "dtype=f32",
        "--out",
        tmp_path / "y.safetensors",
    )
    exact = weights[table][100:900:8].double() @ weights[up].double().T
    assert (load_file(tmp_path / "y.safetensors")["out"] - exact).norm() / exact.norm() < 4e-3
