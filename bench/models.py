"""Times the example models beside llama.cpp and PyTorch on this CPU, and prints Markdown tables."""

import argparse
import functools
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file

from bench.contestants import (
    LIBRARIES,
    THREADS,
    Build,
    Contestant,
    Native,
    Operand,
    Torch,
    checked_error,
    library,
    race,
)
from bench.llama_files import write_random_model, write_real_model
from bench.ltx2_block import ltx2_block
from bench.tables import heading, row

FILES = LIBRARIES.parent.parent / "peers/models"
WRITERS = {"135M": write_real_model, "1B": write_random_model}
TOKENS = {"prompt": 512, "generation": 32}


def model_file(size: str, mix: str) -> Path:
    """Made once, and quantized by llama.cpp."""
    path = FILES / f"{size}-{mix}.gguf"
    if not path.exists():
        FILES.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        if mix == "F16":
            WRITERS[size](draft)
        elif not library("llama_cpp").quantize_model(
            bytes(model_file(size, "F16")), bytes(draft), int(gguf.LlamaFileType["MOSTLY_" + mix])
        ):
            raise SystemExit(f"llama.cpp could not make {path}")
        draft.rename(path)
    return path


def run_example(name: str, arguments: Sequence[object], wrapper: Sequence[str] = ()) -> str:
    """Gives all that it prints. Like the peer, it loads no GPU backend, whichever are built."""
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        print("disable = ['cuda', 'vulkan']", file=config, flush=True)
        return subprocess.check_output(
            [*wrapper, LIBRARIES.parent / "bin" / name, *map(str, arguments)],
            env=os.environ | {"TENSORYARD_DEVICE": "cpu", "TENSORYARD_CONFIG": config.name},
            stderr=subprocess.STDOUT,
            text=True,
        )


def setting(reader: gguf.GGUFReader, key: str) -> int:
    return int(reader.fields["llama." + key].contents())


def language_models(options: argparse.Namespace) -> None:
    heading(
        "Language models: tokens a second",
        ["model", "weights", "work", "default", "fast", "llama.cpp", "default ratio", "fast ratio"],
    )
    variants = {"llama_example": ["default", "fast"], "llama_cpp": ["flash", "plain"]}
    for size in options.sizes:
        for mix in options.mixes:
            path = model_file(size, mix)
            logits = torch.empty(setting(gguf.GGUFReader(path), "vocab_size"))
            for work in options.work:
                tokens = Operand.dense(torch.randint(1000, 9000, (TOKENS[work],)).int())
                field: dict[str, Contestant] = {
                    variant: Native(name, work, [tokens], variant, path=path)
                    for name in variants
                    for variant in variants[name]
                }
                closest = field["default"].result(logits)
                for name in list(field)[1:]:
                    checked_error(name, field[name].result(logits), closest, 0.15)
                seconds = race(field, options.rounds)
                theirs = min(seconds["flash"], seconds["plain"])
                ours = seconds["default"], seconds["fast"]
                speeds = (f"{TOKENS[work] / each:.0f}" for each in (*ours, theirs))
                row([size, mix, work, *speeds, *(f"{theirs / each:.2f}" for each in ours)])


def memory(options: argparse.Namespace) -> None:
    heading(
        "Peak resident memory of examples/llama, 512 tokens and 32 more: MB",
        ["model", "weights", "file", "cache", "peak", "beyond both, of the file"],
    )
    for size in options.sizes:
        for mix in options.mixes:
            path = model_file(size, mix)
            count = functools.partial(setting, gguf.GGUFReader(path))
            keys = count("embedding_length") // count("attention.head_count")
            keys *= count("attention.head_count_kv") * count("block_count") * sum(TOKENS.values())
            arguments = [path, *range(TOKENS["prompt"]), "--count", TOKENS["generation"]]
            peak = 1024 * int(run_example("llama", arguments, ["time", "-f%M"]).split()[-1])
            file, cache = path.stat().st_size, 2 * keys * torch.float16.itemsize
            sizes = (f"{each / 1e6:.0f}" for each in (file, cache, peak))
            row([size, mix, *sizes, f"{(peak - file - cache) / file:.0%}"])


class Block:
    """The example, which prints the median of its own five replays."""

    def __init__(self, arguments: Sequence[object]) -> None:
        self.arguments = arguments
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "block.safetensors")
            run_example("ltx2_block", [*arguments, "--save", path])
            self.saved = {name: each.clone() for name, each in load_file(path).items()}

    def seconds(self, calls: int) -> float:
        return calls and calls * float(run_example("ltx2_block", self.arguments).split()[1]) / 1e3

    def result(self, like: torch.Tensor) -> torch.Tensor:
        return self.saved["result"].to(like.dtype)


def block(options: argparse.Namespace) -> None:
    heading(
        "The LTX-2 block, 256 tokens and 128 of text: ms",
        ["weights", "timestep", "Tensoryard", "PyTorch eager", "PyTorch compiled", "ratio"],
    )
    for weights, timestep in [("bf16", "per sample"), ("q4_k", "per token")]:
        ours = Block(["--weights", weights, *(["--per-token"] if timestep == "per token" else [])])
        # PyTorch has no q4_k, and is given those weights in bf16.
        tensors = {n: t if n in ("cos", "sin") else t.bfloat16() for n, t in ours.saved.items()}
        compiled = torch.compile(ltx2_block, dynamic=False)
        field: dict[str, Contestant] = {
            "ours": ours,
            "eager": Torch(functools.partial(ltx2_block, tensors, torch.bfloat16)),
            "compiled": Torch(functools.partial(compiled, tensors, torch.bfloat16)),
        }
        exact = ltx2_block(ours.saved, torch.float32)
        for name, each in field.items():
            checked_error(name, each.result(exact), exact, 1e-2)
        seconds = race(field, options.rounds)
        ratio = min(seconds["eager"], seconds["compiled"]) / seconds["ours"]
        times = (f"{each * 1e3:.0f}" for each in seconds.values())
        row([weights, timestep, *times, f"{ratio:.2f}"])


def main() -> None:
    sections = {"llama": language_models, "memory": memory, "ltx2_block": block}
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--sizes", nargs="+", choices=WRITERS, default=WRITERS)
    parser.add_argument("--mixes", nargs="+", default=["Q4_0", "Q4_K_M", "Q8_0"], metavar="TYPE")
    parser.add_argument("--work", nargs="+", choices=TOKENS, default=TOKENS)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    Build.suffix = "_models"
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    print(f"{THREADS} threads; PyTorch {torch.__version__}")
    with torch.inference_mode():
        for section in options.only:
            sections[section](options)


if __name__ == "__main__":
    main()
