"""Block formats, against the gguf package."""

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

# All that the package decodes, and those of them that it and Tensoryard both quantize to.
QUANTIZED_BY_BOTH = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"]
FORMATS = [
    *QUANTIZED_BY_BOTH,
    *["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "nvfp4", "tq1_0", "tq2_0"],
    *["iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"],
]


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
    with np.errstate(invalid="ignore", over="ignore"):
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


@pytest.mark.parametrize("name", QUANTIZED_BY_BOTH)
def test_quantize_is_no_worse_than_gguf_and_q8_0_has_its_bytes(tensoryard, tmp_path, name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    x = np.random.default_rng(0).standard_t(5, (256, 512)).astype(np.float32)
    save_file({"x": torch.from_numpy(x)}, tmp_path / "in.safetensors")
    tensoryard(
        "run",
        "quantize",
        f"{tmp_path}/in.safetensors:x",
        f"dtype={name}",
        "--out",
        tmp_path / "out.gguf",
    )
    ours, theirs = gguf.GGUFReader(tmp_path / "out.gguf").tensors[0].data, gguf.quantize(x, kind)
    our_error, their_error = (
        np.linalg.norm(gguf.dequantize(each, kind) - x) for each in (ours, theirs)
    )
    assert our_error <= their_error
    if name == "q8_0":
        np.testing.assert_array_equal(ours, theirs)
