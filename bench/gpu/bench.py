"""Times the CUDA plugin beside PyTorch, eager and compiled, and the GPU's measured ceilings.

Each result is first checked against PyTorch's. The contestants then take turns on one stream, and
the median counts. A timed batch waits behind a pause on the GPU, so the host's time to launch it
is left out for all of them. Weights rotate through several times the L2 cache.
"""

import argparse
import itertools
import math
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
FORMATS = ["q4_0", "q8_0", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_xs", "mxfp4"]
PARTS = [
    "ceilings",
    "memory",
    "other",
    "dense",
    "packed",
    "plain",
    "models",
    "experts",
    "attention",
    "host",
]
MODEL_SHAPES = [
    (4096, 4096),
    (1024, 4096),
    (4096, 14336),
    (3072, 1024),
    (896, 4864),
    (128256, 4096),
]
MODEL_ROWS = [1, 7, 33, 100, 300, 2048]
COLUMNS = ["tensoryard", "eager", "compiled"]
CALLS = 20
ROUNDS = 5
ROTATED_BYTES = 256 << 20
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
    def __init__(self, bridge: Bridge, device: torch.device, compiles: bool) -> None:
        self.bridge = bridge
        self.device = device
        self.compiles = compiles

    def normal(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.randn(shape, device=self.device, dtype=dtype)

    def seconds(self, work: Work) -> float:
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

    def quantized(self, rows: torch.Tensor, dtype: str) -> Handle:
        """Also changes `rows` to the values that it holds."""
        handle = self.bridge.borrow(rows)
        blocks = self.bridge.repeat_quantized(handle, dtype, 1, False)
        self.bridge.bind("dequantize", [blocks], handle)()
        return blocks

    def ceilings(self) -> Iterator[Case]:
        source = self.normal(1 << 29)
        target = torch.empty_like(source)
        yield Case(
            "ceiling: copy", 2 * source.nbytes, "TB/s", {"eager": lambda: target.copy_(source)}
        )
        size = 8192
        a, b = self.normal(size, size), self.normal(size, size)
        yield Case("ceiling: bf16 product", 2 * size**3, "TFLOP/s", {"eager": lambda: a @ b.T})

    def streaming(self, label: str, formula: Formula, *operands: torch.Tensor) -> Case:
        expected = formula(*operands)
        handles = [self.bridge.borrow(operand) for operand in operands]
        contestants: dict[str, Work] = {
            "tensoryard": self.bind(label.split()[0], [handles], expected),
            "eager": partial(formula, *operands),
        }
        if self.compiles:
            torch.compiler.reset()
            contestants["compiled"] = partial(torch.compile(formula, dynamic=False), *operands)
        return Case(
            f"{label} {list(expected.shape)}",
            expected.nbytes + sum(operand.nbytes for operand in operands),
            "TB/s",
            contestants,
        )

    def memory_bound(self) -> Iterator[Case]:
        tokens, width = 12288, 4096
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

    def other_shapes(self) -> Iterator[Case]:
        """Small calls, and the rows and dtypes that `memory_bound` leaves out."""
        x = self.normal(24576, 4096)
        yield self.streaming("cast from f32", lambda x: x.bfloat16(), x.float())
        yield self.streaming("silu", functional.silu, x)
        yield self.streaming("gelu_tanh", partial(functional.gelu, approximate="tanh"), x)
        yield self.streaming("mul f32", lambda a, b: a * b, x.float(), x.float())
        yield self.streaming("softmax", lambda x: x.softmax(-1), x)
        yield self.streaming("sum", lambda x: x.sum(), x.abs())
        yield self.streaming("rms_norm f32", rms_norm, x.float(), x[0].float())
        yield self.streaming("rms_norm f16", rms_norm, x.half(), x[0].half())
        for rows, width in ((786432, 128), (87381, 1152), (7021, 14336), (1, 4096), (126, 2048)):
            yield self.streaming("rms_norm", rms_norm, self.normal(rows, width), self.normal(width))
        yield self.streaming("add", lambda a, b: a + b, x[0], x[1])

    def attention(self) -> Iterator[Case]:
        """Prompts, and then one query with four heads to each head of the cache."""
        for batch, queries, keys, width in (
            (1, 4096, 4096, 128),
            (1, 1024, 1024, 128),
            (2, 4096, 4096, 64),
            (8, 1, 8192, 128),
            (1, 1, 32768, 128),
            (1, 1, 1024, 128),
        ):
            q = self.normal(batch, 32, queries, width)
            k, v = self.normal(2, batch, 32 if queries > 1 else 8, keys, width)
            eager = partial(functional.scaled_dot_product_attention, q, k, v, enable_gqa=True)
            handles = [self.bridge.borrow(operand) for operand in (q, k, v)]
            yield Case(
                f"attention {list(q.shape)}, {keys} keys",
                4 * q.numel() * keys if queries > 1 else 2 * k.nbytes,
                "TFLOP/s" if queries > 1 else "TB/s",
                {"tensoryard": self.bind("attention", [handles], eager()), "eager": eager},
            )

    def products(
        self,
        dtype: str,
        shape: Sequence[int],
        counts: Sequence[int],
        packs: bool,
        looks_up: bool = True,
    ) -> Iterator[Case]:
        """PyTorch runs the same weights as bf16, since it has no kernels for block formats."""
        outputs, depth = shape
        repeats = math.gcd(outputs, 16)
        sample = self.normal(outputs // repeats, depth)
        blocks = self.bridge.borrow(sample) if dtype == "bf16" else self.quantized(sample, dtype)
        stored = self.bridge.stored_bytes(blocks) * repeats
        dense = [
            sample.repeat(repeats, 1)
            for _ in range(math.ceil(ROTATED_BYTES / sample.nbytes / repeats))
        ]
        if dtype == "bf16":
            label, copies = dtype, [self.bridge.borrow(w) for w in dense]
        else:
            label = f"packed {dtype}" if packs else dtype
            copies = [
                self.bridge.repeat_quantized(blocks, dtype, repeats, packs)
                for _ in range(math.ceil(ROTATED_BYTES / stored))
            ]

        for rows in counts:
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
        if not looks_up:
            return
        ids = torch.randperm(outputs, device=self.device)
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

    def experts(self, dtype: str, shape: Sequence[int], counts: Sequence[int]) -> Iterator[Case]:
        """Beside PyTorch's grouped product on bf16 rows that are already in order."""
        experts, outputs, depth, chosen = shape
        expert = self.normal(outputs, depth)
        dense = expert.repeat(experts, 1, 1)
        if dtype in ("bf16", "f16"):
            label, w = dtype, self.bridge.borrow(dense.half() if dtype == "f16" else dense)
        else:
            blocks = self.quantized(expert, dtype)
            packed = self.bridge.repeat_quantized(blocks, dtype, experts, True)
            label, w = f"packed {dtype}", self.bridge.split_rows(packed, experts)
        dense = dense.transpose(1, 2)
        for tokens in counts:
            x = self.normal(tokens, depth)
            rows = x.repeat_interleave(chosen, 0)
            turns = [
                torch.rand(tokens, experts, device=self.device).topk(chosen).indices
                for _ in range(CALLS)
            ]
            ends = [ids.flatten().bincount(minlength=experts).cumsum(0).int() for ids in turns]
            operand = self.bridge.borrow(x.half() if dtype == "f16" else x)
            each = [[operand, w, self.bridge.borrow(ids)] for ids in turns]
            expected = (rows @ expert.T).unflatten(0, (tokens, chosen))
            yield Case(
                f"moe_linear {label}[{experts},{outputs},{depth}], {tokens} x {chosen} ids",
                2 * expected.numel() * depth,
                "TFLOP/s",
                {
                    "tensoryard": self.bind("moe_linear", each, expected),
                    "eager": rotating([partial(torch._grouped_mm, rows, dense, at) for at in ends]),
                },
            )

    def host_times(self) -> Iterator[tuple[str, float]]:
        """What the host spends to queue a call from C++, while a pause holds the GPU."""
        calls = 200
        x, w = self.normal(1, 4096), self.normal(4096, 4096)
        operand, blocks = self.bridge.borrow(x), self.quantized(w, "q4_0")
        out = self.bridge.borrow(torch.empty_like(x))
        for name, second in (
            ("add", operand),
            ("linear packed q4_0", self.bridge.repeat_quantized(blocks, "q4_0", 1, True)),
            ("linear bf16", self.bridge.borrow(w)),
        ):
            work = self.bridge.bind(name.split()[0], [operand, second], out, calls)
            times = []
            for _ in range(2 * ROUNDS):
                torch.cuda.synchronize()
                torch.cuda._sleep(PAUSE_CYCLES)
                start = time.perf_counter()
                work()
                times.append((time.perf_counter() - start) / calls)
            yield name, statistics.median(times)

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
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--formats", nargs="+", default=FORMATS)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 8, 16, 64, 512, 4096])
    parser.add_argument("--shape", nargs=2, type=int, default=[14336, 4096], metavar=("N", "K"))
    parser.add_argument(
        "--experts", nargs=4, type=int, default=[128, 1536, 2048, 8], metavar=("E", "N", "K", "IDS")
    )
    parser.add_argument("--tokens", nargs="+", type=int, default=[1, 16, 512, 4096])
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    arguments = parser.parse_args()

    device = torch.device("cuda:0")
    torch.manual_seed(0)
    bench = Bench(Bridge(arguments.bridge, device), device, not arguments.no_compile)

    def products(dtypes: Sequence[str], packs: bool) -> Iterator[Case]:
        for dtype in dtypes:
            yield from bench.products(dtype, arguments.shape, arguments.rows, packs)

    parts = {
        "ceilings": bench.ceilings(),
        "memory": bench.memory_bound(),
        "other": bench.other_shapes(),
        "attention": bench.attention(),
        "dense": products(["bf16"], False),
        "packed": products(arguments.formats, True),
        "plain": products(arguments.formats, False),
        "models": itertools.chain.from_iterable(
            bench.products("q4_k", shape, MODEL_ROWS, packs=True, looks_up=False)
            for shape in MODEL_SHAPES
        ),
        "experts": itertools.chain.from_iterable(
            bench.experts(dtype, arguments.experts, arguments.tokens)
            for dtype in (arguments.formats[0], "bf16", "f16")
        ),
    }
    print(f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}\n")
    print(f"| case | rate | {' | '.join(f'{column}, µs' for column in COLUMNS)} |")
    print("|---" * (2 + len(COLUMNS)) + "|")
    for part in arguments.only:
        if part == "host":
            for name, seconds in bench.host_times():
                print(f"| host: {name} | | {seconds * 1e6:.1f} | | |")
            continue
        for case in parts[part]:
            bench.report(case)


if __name__ == "__main__":
    main()
