"""Times every op beside PyTorch: tiny and large, on three views, in f32 and bf16."""

import argparse
import itertools
import re
import statistics

import torch

import tensoryard as ty
from bench.contestants import THREADS, Contestant, checked_error, race
from bench.sweep.cases import Case, Maker, cases
from bench.sweep.interfaces import FromNative, FromPython, Peer, command_seconds, exact_result
from bench.tables import heading, row

SIZES = {"tiny": (3, 10), "large": (777, 1502), "heads": (9001, 72), "narrow": (100_003, 6)}
VIEWS = ["contiguous", "transposed", "stepped"]
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
BOUNDS = {"f32": 1e-4, "bf16": 2e-2}  # of rounding to these; the tests hold the ops to their own
UNRACED = {"quantize", "dequantize", "from_codes"}  # PyTorch has no block formats


def times_of(case: Case, bound: float, options: argparse.Namespace) -> dict[str, float]:
    field: dict[str, Contestant] = {"PyTorch": Peer(case), "Python": FromPython(case)}
    if not options.python_only:
        field |= {"C": FromNative(case, "c"), "C++": FromNative(case, "cpp")}
    exact = exact_result(case)
    for name in list(field)[1:]:
        # The offset keeps a result of all zeros from dividing by zero.
        checked_error(
            f"{case.label}, {name}", field[name].result(exact) + 1e-30, exact + 1e-30, bound
        )
    return race(field, options.rounds, batch=0.002)


def sweep(options: argparse.Namespace) -> None:
    heading(
        "Times as fast as PyTorch, in the geometric mean",
        [
            "size",
            "view",
            "dtype",
            "Python",
            *([] if options.python_only else ["C", "C++"]),
            "least, from Python",
        ],
    )
    listed = []
    for size, view, dtype in itertools.product(options.sizes, options.views, options.dtypes):
        ratios: dict[str, dict[str, float]] = {}
        for case in cases(Maker(*SIZES[size], DTYPES[dtype], view)):
            if not re.search(options.only, case.label):
                continue
            seconds = times_of(case, BOUNDS[dtype], options)
            theirs = seconds.pop("PyTorch")
            for name, ours in seconds.items():
                ratios.setdefault(name, {})[case.label] = theirs / ours
            if theirs / seconds["Python"] < options.below:
                times = [f"{1e6 * each:.2f}" for each in (seconds["Python"], theirs)]
                listed.append((theirs / seconds["Python"], [case.label, size, view, dtype, *times]))
        if ratios:
            means = (f"{statistics.geometric_mean(each.values()):.1f}" for each in ratios.values())
            least, label = min((ratio, label) for label, ratio in ratios["Python"].items())
            row([size, view, dtype, *means, f"{least:.2f}: {label}"])
    heading(
        f"Below {options.below} from Python",
        ["call", "size", "view", "dtype", "µs", "PyTorch", "ratio"],
    )
    for ratio, cells in sorted(listed):
        row([*cells, f"{ratio:.2f}"])


def command_line(options: argparse.Namespace) -> None:
    heading("A whole `tensoryard run` of each tiny call: ms", ["median", "longest"])
    tiny = cases(Maker(*SIZES["tiny"], torch.float32, "contiguous"))
    times = {
        case.label: statistics.median(1e3 * command_seconds(case) for _ in range(options.rounds))
        for case in tiny
    }
    assert {label.split()[0] for label in times} == set(ty.ops()) - UNRACED
    longest = max(times, key=times.__getitem__)
    row([f"{statistics.median(times.values()):.1f}", f"{times[longest]:.1f}: {longest}"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench sweep", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the calls to time")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--views", nargs="+", choices=VIEWS, default=VIEWS)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--below", type=float, default=1, help="list each call under this ratio")
    parser.add_argument("--python-only", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ty.configure({"devices": "cpu"})
    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
    print(f"{THREADS} threads; PyTorch {torch.__version__}")
    with torch.inference_mode():
        sweep(options)
    if not options.only and not options.python_only:
        command_line(options)


if __name__ == "__main__":
    main()
