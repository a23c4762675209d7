"""Formats and files, against the gguf and safetensors packages and a real model."""

import json

import gguf
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

FORMATS = ["q4_0", "q8_0", "q2_k", "q4_k", "q6_k", "iq4_xs"]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "setting", ["kernels = 'reference'", "isa = 'best'", "isa = 'avx2'", "isa = 'portable'"]
)
def test_any_bytes_decode_as_gguf_decodes_them(tensoryard, tmp_path, name, setting):
    kind = gguf.GGMLQuantizationType[name.upper()]
    blocks = np.random.default_rng(0).integers(
        256, size=gguf.quant_shape_to_byte_shape((64, 512), kind), dtype=np.uint8
    )
    writer = gguf.GGUFWriter(tmp_path / "in.gguf", "test")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (tmp_path / "config.toml").write_text(f"devices = 'cpu'\nbackend.cpu.{setting}")
    with np.errstate(invalid="ignore"):
        wanted = gguf.dequantize(blocks, kind)
    for suffix in ["", ".packed"]:
        tensoryard(
            "run",
            "dequantize",
            f"{tmp_path}/in.gguf:w{suffix}",
            "--config",
            tmp_path / "config.toml",
            "--out",
            tmp_path / "out.gguf",
        )
        np.testing.assert_array_equal(
            gguf.GGUFReader(tmp_path / "out.gguf").tensors[0].data, wanted
        )


def test_q8_0_has_the_bytes_that_gguf_writes(tensoryard, tmp_path):
    x = torch.randn(256, 512, generator=torch.Generator().manual_seed(0))
    save_file({"x": x}, tmp_path / "in.safetensors")
    tensoryard(
        "run",
        "quantize",
        f"{tmp_path}/in.safetensors:x",
        "dtype=q8_0",
        "--out",
        tmp_path / "out.gguf",
    )
    wanted = gguf.quantize(x.numpy(), gguf.GGMLQuantizationType.Q8_0)
    np.testing.assert_array_equal(gguf.GGUFReader(tmp_path / "out.gguf").tensors[0].data, wanted)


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
