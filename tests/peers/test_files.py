"""Files, against the safetensors package and a real model."""

import json

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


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
