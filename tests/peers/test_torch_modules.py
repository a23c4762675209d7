"""PyTorch's tensors in and out, and tensoryard.torch."""

import subprocess
import weakref
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, AutoTokenizer

import tensoryard as ty
import tensoryard.torch
from bench.llama_files import MODEL


@pytest.fixture(autouse=True)
def _seeded_on_the_cpu() -> None:
    torch.manual_seed(0)
    ty.configure({"devices": "cpu"})


def test_tensors_cross_without_copies_and_are_kept_alive() -> None:
    x = torch.arange(12.0).bfloat16().view(3, 4).T[1:]
    address, alive = x.data_ptr(), weakref.ref(x.untyped_storage())
    ours = ty.from_dlpack(x)
    del x
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.stride(), back[0].tolist()) == (address, (1, 4), [1, 5, 9])
    del ours, back
    assert alive() is None


def test_a_flipped_view_reaches_pytorch_only_as_a_copy() -> None:
    flipped = ty.arange(3)[::-1]
    with pytest.raises(RuntimeError, match="strides"):
        torch.from_dlpack(flipped)
    assert torch.from_dlpack(flipped.contiguous()).tolist() == [2, 1, 0]


def test_ops_take_parameters_and_write_into_views() -> None:
    table, timestep = torch.nn.Parameter(torch.randn(9, 7)), torch.randn(5, 63).half()
    out = torch.empty(5, 9, 7, dtype=torch.half).transpose(0, 1)
    assert ty.ada_values(table, timestep, out=out) is out
    assert torch.equal(out, (table.half() + timestep.view(5, 9, 7)).transpose(0, 1))


@pytest.mark.parametrize(
    "make", [lambda: torch.eye(2).to_sparse(), lambda: torch.empty(2, device="meta")]
)
def test_a_tensor_without_strided_memory_is_an_error(make) -> None:
    with pytest.raises((BufferError, RuntimeError)):
        ty.exp(make())


def test_a_lazily_negated_view_is_refused() -> None:
    with pytest.raises(BufferError, match="resolve_neg"):
        ty.copy(torch.tensor([1 + 2j, 3j]).conj().imag)


@pytest.mark.parametrize(("language", "header"), [("c", "dlpack.h"), ("c++", "dlpack.hpp")])
def test_the_adapters_compile_over_pytorchs_dlpack_h(language: str, header: str) -> None:
    root, theirs = Path(__file__).parents[2], Path(torch.__file__).parent / "include/ATen/dlpack.h"
    flags = ["-std=c99" if language == "c" else "-std=c++23", "-Wall", "-Werror", "-fsyntax-only"]
    source = f"#include <tensoryard/{header}>\nint size = sizeof &ty_from_dlpack_versioned;"
    includes = [f"-I{root}/core/include", f"-I{root}/sdk/include", "-include", theirs]
    subprocess.run(
        ["cc", "-x", language, *flags, *includes, "-"], input=source.encode(), check=True
    )


def test_swap_keeps_ties_and_says_what_it_left() -> None:
    widths = [(64, 64), (64, 40), (40, 64), (64, 50)]
    model = torch.nn.Sequential(torch.nn.Embedding(50, 64), *(torch.nn.Linear(*w) for w in widths))
    model[4].weight = model[0].weight
    ids = torch.randint(50, (2, 9))
    wanted = model(ids)
    with pytest.raises(ty.Error, match="q8_0"):
        ty.torch.swap(model, "q8_o")
    left = ty.torch.swap(model, "q8_0", keep=["1"])
    assert list(left) == ["1", "3"]
    assert "block size" in left["3"]
    assert [type(layer) for layer in model[::2]] == [ty.torch.Embedding, *[ty.torch.Linear] * 2]
    assert model[0].weight.dtype == model[4].weight.dtype == "q8_0"
    assert (model(ids) - wanted).norm() < 0.02 * wanted.norm()
    assert_close(model.double()(ids), wanted.double(), atol=0.3, rtol=0)


def test_a_swapped_models_state_has_its_weights() -> None:
    swapped, plain = (torch.nn.Sequential(torch.nn.Linear(64, 8)) for _ in range(2))
    ty.torch.swap(swapped, "q8_0")
    plain.load_state_dict(swapped.state_dict())
    x = torch.randn(3, 64)
    assert_close(plain(x), swapped(x), atol=1e-3, rtol=0)
    with pytest.raises(RuntimeError, match="before swapping"):
        swapped.load_state_dict(plain.state_dict())


def test_a_swapped_model_still_answers() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16)
    assert ty.torch.swap(model, "q8_0") == {}
    prompt = tokenizer("The capital of France is", return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=4, do_sample=False)
    assert "Paris" in tokenizer.decode(tokens[0])
