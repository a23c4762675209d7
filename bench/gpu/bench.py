"""Times the CUDA plugin beside PyTorch, eager and compiled, and the GPU's measured ceilings.

Each result is first checked against PyTorch's. The contestants then take turns on one stream, and
the median counts. A timed batch waits behind a pause on the GPU, so the host's time to launch it
is left out for all of them. Weights rotate through several times the L2 cache.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional

from bench.gpu.bridge import Bridge, Handle

Work = Callable[[], object]
Formula = Callable[..., torch.Tensor]
FORMATS = ["q4_0", "q8_0", "q4_k", "q6_k", "iq4_xs"]
COLUMNS = ["tensoryard", "eager", "compiled"]
CALLS = 12
ROUNDS = 5
PAUSE_CYCLES = 6_000_000


@dataclass
class Case:
    name: str
    amount: float  # bytes moved, or operations
    unit: str
    contestants: dict[str, Work]


def rotating(works: Sequence[Work]) -> Work:
    turns = itertools.cycle(works)
    return lambda: next(turns)()


def ada_values(table: torch.Tensor, timestep: torch.Tensor) -> torch.Tensor:
    parts = timestep.unflatten(-1, table.shape).movedim(-2, 0)
    return table.to(timestep.dtype)[:, None, None] + parts


def modulate(x: torch.Tensor, scale: torch.Tensor, shift: torch.Tensor) -> torch.Tensor:
    return (x * (1 + scale) + shift).to(x.dtype)


def rms_norm(x: torch.Tensor, weight: torch.Tensor | None = None) -> torch.Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, 1e-6)


class Bench:
    def __init__(self, bridge: Bridge, device: torch.device, shrink: int) -> None:
        self.bridge = bridge
        self.device = device
        self.shrink = shrink

    def normal(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.randn(shape, device=self.device, dtype=dtype)

    def seconds(self, work: Work) -> float:
        if self.device.type == "cpu":
            began = time.perf_counter()
            work()
            return time.perf_counter() - began
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(PAUSE_CYCLES)
        start.record()
        for _ in range(CALLS):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / CALLS

    def bind(self, op: str, each: Sequence[Sequence[Handle]], expected: torch.Tensor) -> Work:
        """Rotates through the lists of operands in `each`, which all give `expected`."""
        out = torch.full(expected.shape, torch.nan, dtype=expected.dtype, device=self.device)
        handle = self.bridge.borrow(out)
        work = rotating([self.bridge.bind(op, operands, handle) for operands in each])
        work()
        error = float((out.float() - expected.float()).norm() / expected.float().norm())
        if not error < 1e-2:
            raise RuntimeError(f"{op} differs from PyTorch by {error:.2g}")
        return work

    def ceilings(self) -> Iterator[Case]:
        source = self.normal((1 << 29) // self.shrink**2)
        target = torch.empty_like(source)
        yield Case(
            "ceiling: copy", 2 * source.nbytes, "TB/s", {"eager": lambda: target.copy_(source)}
        )
        size = 8192 // self.shrink
        a, b = self.normal(size, size), self.normal(size, size)
        yield Case("ceiling: bf16 product", 2 * size**3, "TFLOP/s", {"eager": lambda: a @ b.T})

    def streaming(self, label: str, formula: Formula, *operands: torch.Tensor) -> Case:
        expected = formula(*operands)
        compiled = torch.compile(formula, dynamic=False, disable=self.device.type == "cpu")
        handles = [self.bridge.borrow(operand) for operand in operands]
        return Case(
            f"{label} {list(expected.shape)}",
            expected.nbytes + sum(operand.nbytes for operand in operands),
            "TB/s",
            {
                "tensoryard": self.bind(label.split()[0], [handles], expected),
                "eager": lambda: formula(*operands),
                "compiled": lambda: compiled(*operands),
            },
        )

    def memory_bound(self) -> Iterator[Case]:
        tokens, width = 12288 // self.shrink**2, 4096
        x, update = self.normal(2, tokens, width), self.normal(2, tokens, width)
        scale, shift = self.normal(2, 1, width), self.normal(2, 1, width)

        def norm_modulate(x: torch.Tensor, *by: torch.Tensor) -> torch.Tensor:
            return modulate(rms_norm(x), *by)

        yield self.streaming("cast", lambda x: x.float(), x)
        yield self.streaming("add", lambda a, b: a + b, x, update)
        yield self.streaming("rms_norm", rms_norm, x, self.normal(width))
        yield self.streaming("layer_norm", lambda x: functional.layer_norm(x, [width]), x)
        yield self.streaming("modulate", modulate, x, scale, shift)
        yield self.streaming("gated_residual", lambda x, u, g: x + u * g, x, update, scale)
        yield self.streaming("norm_modulate", norm_modulate, x, scale, shift)
        yield self.streaming("norm_modulate by f32", norm_modulate, x, scale.float(), shift.float())
        table = self.normal(9, width, dtype=torch.float32)
        yield self.streaming(
            "ada_values", ada_values, table, self.normal(2, tokens // 8, 9 * width)
        )

    def products(self, dtype: str) -> Iterator[Case]:
        """PyTorch runs the same weights as bf16, since it has no kernels for block formats."""
        sample_rows, repeats, depth = 896 // self.shrink, 16, 4096 // min(self.shrink, 16)
        outputs = sample_rows * repeats
        sample = self.normal(sample_rows, depth)
        layouts: dict[str, list[Handle]] = {}
        if dtype != "bf16":
            handle = self.bridge.borrow(sample)
            blocks = self.bridge.repeat_quantized(handle, dtype, 1, False)
            self.bridge.bind("dequantize", [blocks], handle)()
            for label, packs in ((f"packed {dtype}", True), (dtype, False)):
                layouts[label] = [
                    self.bridge.repeat_quantized(blocks, dtype, repeats, packs) for _ in range(8)
                ]
        dense = [sample.repeat(repeats, 1) for _ in range(3)]
        layouts = layouts or {dtype: [self.bridge.borrow(w) for w in dense]}

        for label, copies in layouts.items():
            stored = self.bridge.stored_bytes(copies[0])
            for rows in (1, 4, 16, 64, 512 // self.shrink, 4096 // self.shrink):
                x = self.normal(rows, depth)
                operand = self.bridge.borrow(x)
                yield Case(
                    f"linear {label}[{outputs},{depth}], M = {rows}",
                    stored if rows <= 16 else 2 * rows * outputs * depth,
                    "TB/s" if rows <= 16 else "TFLOP/s",
                    {
                        "tensoryard": self.bind(
                            "linear", [[operand, w] for w in copies], x @ dense[0].T
                        ),
                        "eager": rotating([partial(functional.linear, x, w) for w in dense]),
                    },
                )
            ids = torch.randint(outputs, (2 * outputs,), device=self.device)
            expected = dense[0][ids]
            operand = self.bridge.borrow(ids)
            yield Case(
                f"embedding {label}, {len(ids)} ids",
                stored + expected.nbytes,
                "TB/s",
                {
                    "tensoryard": self.bind("embedding", [[w, operand] for w in copies], expected),
                    "eager": rotating([partial(functional.embedding, ids, w) for w in dense]),
                },
            )

    def report(self, case: Case) -> None:
        for work in case.contestants.values():
            work()
        rounds = [[self.seconds(work) for work in case.contestants.values()] for _ in range(ROUNDS)]
        times = dict(
            zip(case.contestants, map(statistics.median, zip(*rounds, strict=True)), strict=True)
        )
        cells = [f"{times[name] * 1e6:.1f}" if name in times else "" for name in COLUMNS]
        rate = case.amount / next(iter(times.values())) / 1e12
        print(f"| {case.name} | {rate:.3g} {case.unit} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bridge", help="the path of libgpu_bench.so")
    parser.add_argument("--rehearse", action="store_true", help="try this script: tiny, on the CPU")
    arguments = parser.parse_args()

    device = torch.device("cpu" if arguments.rehearse else "cuda:0")
    torch.manual_seed(0)
    bench = Bench(Bridge(arguments.bridge, device), device, 32 if arguments.rehearse else 1)
    name = "A rehearsal on the CPU" if arguments.rehearse else torch.cuda.get_device_name(device)
    print(f"{name}, PyTorch {torch.__version__}\n")
    print(f"| case | rate | {' | '.join(f'{column}, µs' for column in COLUMNS)} |")
    print("|---" * (2 + len(COLUMNS)) + "|")
    products = (bench.products(dtype) for dtype in ["bf16", *FORMATS])
    for case in itertools.chain(bench.ceilings(), bench.memory_bound(), *products):
        bench.report(case)


if __name__ == "__main__":
    main()
