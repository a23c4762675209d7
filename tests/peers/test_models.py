"""Split models and `convert`, against other writers and readers.

The tests that run llama.cpp need its programs on the PATH, and are skipped without them.
"""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download, save_torch_state_dict
from safetensors.torch import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama_cpp(program, *arguments):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not on the PATH")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def contents(path):
    """The typed metadata and the tensors, as the gguf package reads them."""
    reader = gguf.GGUFReader(path)
    return (
        {key: (field.types, field.contents()) for key, field in reader.fields.items()},
        {each.name: (each.tensor_type, each.data.tobytes()) for each in reader.tensors},
    )


@pytest.fixture(scope="module")
def llama_model(tmp_path_factory):
    """The real model in f16, under the names and in the layout that llama.cpp wants."""

    def read(name):
        with open(hf_hub_download(MODEL, name)) as file:
            return json.load(file)

    config, tokenizer = read("config.json"), read("tokenizer.json")["model"]
    path = tmp_path_factory.mktemp("llama") / "f16.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(256)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, w in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if "q_proj" in name or "k_proj" in name:  # its rope pairs neighbours
            w = w.reshape(-1, 2, head // 2, w.shape[1]).transpose(1, 2).reshape(w.shape)
        values = (w.half() if w.dim() == 2 else w.float()).numpy()
        writer.add_tensor(str(names.get_name(name, try_suffixes=[".weight"])), values)
    finish(writer)
    return path


def test_shards_that_the_hub_library_writes_open_from_any_file(tensoryard, tmp_path):
    weights = {f"w{index}": torch.randn(4, 64).bfloat16() for index in range(5)}
    (tmp_path / "in").mkdir()
    save_torch_state_dict(weights, tmp_path / "in", max_shard_size=1100)
    files = list((tmp_path / "in").iterdir())
    assert len(files) == 4
    for file in files:
        tensoryard("convert", file, tmp_path / "whole.safetensors")
        torch.testing.assert_close(
            load_file(tmp_path / "whole.safetensors"), weights, rtol=0, atol=0
        )


def test_parts_that_gguf_writes_open_from_any_file(tensoryard, tmp_path):
    (tmp_path / "in").mkdir()
    for name, options in [
        ("whole", {}),
        ("in/m", {"split_max_tensors": 2, "small_first_shard": True}),
    ]:
        writer = gguf.GGUFWriter(tmp_path / f"{name}.gguf", "test", **options)  # type: ignore[arg-type]
        writer.add_array("sizes", [1, 2, 3])
        for index in range(3):
            writer.add_tensor(f"w{index}", np.full((2, 3), index, np.float32))
        finish(writer)
    files = list((tmp_path / "in").iterdir())
    assert len(files) == 3
    for file in files:
        tensoryard("convert", file, tmp_path / "out.gguf")
        assert contents(tmp_path / "out.gguf") == contents(tmp_path / "whole.gguf")


def test_a_real_model_comes_back_from_safetensors_as_it_was(tensoryard, tmp_path, llama_model):
    tensoryard("convert", llama_model, tmp_path / "out.safetensors")
    assert load_file(tmp_path / "out.safetensors")["token_embd.weight"].shape == (49152, 576)
    tensoryard("convert", tmp_path / "out.safetensors", tmp_path / "back.gguf")
    assert contents(tmp_path / "back.gguf") == contents(llama_model)


def test_q8_0_has_the_tensors_that_llama_quantize_writes(tensoryard, tmp_path, llama_model):
    llama_cpp("llama-quantize", "--pure", llama_model, tmp_path / "theirs.gguf", "q8_0")
    tensoryard("convert", llama_model, tmp_path / "ours.gguf", "--dtype", "q8_0")
    assert contents(tmp_path / "ours.gguf") == contents(tmp_path / "theirs.gguf")


@pytest.mark.parametrize("dtype", ["bf16", "q4_0", "q4_k"])
def test_llama_cpp_runs_what_it_split_and_convert_requantized(
    tensoryard, tmp_path, llama_model, dtype
):
    tensoryard("convert", llama_model, tmp_path / "q8_0.gguf", "--dtype", "q8_0")
    llama_cpp(
        "llama-gguf-split", "--split-max-tensors", 150, tmp_path / "q8_0.gguf", tmp_path / "m"
    )
    tensoryard(
        "convert", tmp_path / "m-00002-of-00002.gguf", tmp_path / "out.gguf", "--dtype", dtype
    )
    done = llama_cpp(
        "llama-simple", "-m", tmp_path / "out.gguf", "-n", 4, "The capital of France is"
    )
    assert "Paris" in done.stdout
