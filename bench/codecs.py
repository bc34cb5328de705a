"""The codecs' sizes beside their content, and their speed beside NumPy's, in one run.

python -m bench.codecs [sizes] [errors] [rates] [top_k] [hard] [quantisers] [near_limit] [networks] [rand_k]
                       [memory] [coder]

By default, all. `top_k` and `networks` need torch, and `coder` needs constriction.
The exit status is 1 if a target is missed.
"""

import sys
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

import fedsim
from bench import codecs_speed as speed
from bench.codecs_limit import errors, rates
from bench.codecs_sizes import INPUTS, dense_sizes, entropy_bytes, quantiser_sizes, sparse_sizes
from fedsim.compressors.base import Compressor
from fedsim.compressors.form import Form, Role
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.wire.frames import Frames, Writer
from fedsim.wire.symbols import SYMBOL, max_symbol_bits, write_symbols

SIZES = (300, 10**5, 10**7)
Row = dict[str, Any]


def vectors(size: int, dtype: str = "float64") -> Callable[[int], Array]:
    """Gaussian vectors by number. Short ones differ, or the processor would learn their branches by heart."""
    rows = list(np.random.default_rng(size).normal(size=(max(1, 300_000 // size), size)).astype(dtype))
    return lambda number: rows[number % len(rows)]


def encoder(description: str, x: Callable[[int], Array]) -> Callable[[int], bytes]:
    codec = fedsim.compressor(description)
    return lambda number: codec.encode(x(number), number)


def race(ours: float, theirs: float, target: float | None) -> Row:
    met = None if target is None else theirs >= target * ours
    return {"µs": 1e6 * ours, "baseline µs": 1e6 * theirs, "speed-up": theirs / ours, "target": target, "met": met}


def sizes() -> Iterator[Row]:
    for size in SIZES:
        for name in ("Gaussian", "Student 3"):
            x = INPUTS[name](np.random.default_rng(0), size)
            plain = [*dense_sizes(x), *sparse_sizes(x, size // 100), *sparse_sizes(x, size // 10)]
            for found in [*(plain if name == "Gaussian" else []), *quantiser_sizes(x)]:
                yield {"d": size, "input": name, **found._asdict(), "met": found.sent <= found.limit}


def top_k_race(x: Callable[[int], Array], count: int, target: float | None) -> Row:
    baselines = [lambda i: speed.numpy_top_k(x(i), count), lambda i: speed.torch_top_k(x(i), count)]
    ours, *theirs = speed.seconds(encoder(f"top_k(k={count})", x), *baselines)
    return race(ours, min(theirs), target)


def top_k() -> Iterator[Row]:
    import torch

    torch.set_num_threads(1)
    for size in SIZES:
        for dtype in ("float64", "float32"):
            x = vectors(size, dtype)
            for count, target in [(size // 100, 5), (size // 10, 3)]:
                yield {"d": size, "k": count, "dtype": dtype, **top_k_race(x, count, target if size == 10**7 else None)}


def hard() -> Iterator[Row]:
    """Top-1 % takes linear time: an entry costs no more at d = 10⁷ than memory's pace explains."""
    for name, make in speed.HARD_INPUTS.items():
        inputs = {size: make(size) for size in (10**5, 10**7)}
        times = speed.seconds(*(encoder("top_k(ratio=0.01)", lambda _, x=x: x) for x in inputs.values()))
        small, large = (1e9 * time / size for time, size in zip(times, inputs, strict=True))
        yield {"input": name, "ns an entry at 10⁵": small, "at 10⁷": large, "met": large < 5 * small}


def quantisers() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for size in SIZES:
        x = vectors(size)
        for description, plain in speed.NUMPY_QUANTISERS.items():
            codec = fedsim.compressor(description)
            messages = [codec.encode(x(number)) for number in range(max(1, 100_000 // size))]
            ours, theirs, back = speed.seconds(
                encoder(description, x),
                lambda i, plain=plain, x=x: plain(x(i), rng),
                lambda i, codec=codec, all=messages, size=size: codec.decode(all[i % len(all)], size),
            )
            yield {"d": size, "compressor": description, "decode µs": 1e6 * back, **race(ours, theirs, 1)}


def near_limit() -> Iterator[Row]:
    """`dithered` takes no longer than NumPy's QSGD, and `trellis` 60 ns an entry at most on long vectors."""
    rng, plain = np.random.default_rng(0), speed.NUMPY_QUANTISERS["qsgd(levels=4)"]
    for size in (300, 10**4, 10**5, 10**7):
        x = vectors(size)
        for name in ("dithered", "trellis", "eden") if size < 10**7 else ("dithered", "trellis"):
            codec = fedsim.compressor(f"{name}(bits=2)")
            messages = [codec.encode(x(number)) for number in range(max(1, 100_000 // size))]
            times = speed.seconds(
                encoder(f"{name}(bits=2)", x),
                lambda i, x=x: plain(x(i), rng),
                lambda i, codec=codec, all=messages, size=size: codec.decode(all[i % len(all)], size),
            )
            ours, theirs, back = (1e9 * time / size for time in times)
            met = {"dithered": ours <= theirs, "trellis": ours <= 60 if size > 300 else None}.get(name)
            yield {"d": size, "compressor": name, "ns an entry": ours, "NumPy": theirs, "decoding": back, "met": met}


def networks() -> Iterator[Row]:
    """Float32 models of 1024 × 1024 matrices, each with a bias. The baselines pack nothing."""
    import torch

    torch.set_num_threads(1)
    for layers in (1, 96):
        shapes = [(1024, 1024), (4096,)] * layers
        x = np.random.default_rng(0).standard_normal(layers * 1028 * 1024, np.float32)
        matrices = x.reshape(layers, -1)[:, : 2**20]
        baselines: dict[str, Callable[[int], Any]] = {
            speed.SPARSE_LOCO: lambda _, x=x: speed.torch_chunks(x, 64, 4096),  # type: ignore[misc]
            "blocks(bits=4)": lambda _, x=x: speed.numpy_blocks(x, 7, 64),  # type: ignore[misc]
            "per_layer(matrices=top_k(ratio=0.01))": lambda _, all=matrices: [  # type: ignore[misc]
                speed.numpy_top_k(matrix, matrix.size // 100) for matrix in all
            ],
        }
        for description, baseline in baselines.items():
            form = Form(Compressor.create(description), Space(x.size, "float32", 1, tuple(shapes)), Role.ANY)
            yield {"d": x.size, "compressor": description, **in_a_run(form, x, baseline)}


def in_a_run(form: Form, x: Array, baseline: Callable[[int], Any]) -> Row:
    """A sender's and a receiver's time, in ns an entry. The sender also finds what its message decodes to."""
    draws = Draws(0, Purpose.UPLINK, 0, 0, np.zeros(1, np.int64))
    message = form.encode(x[None], draws)[0].copy()
    calls = lambda _: form.encode(x[None], draws), baseline, lambda _: form.decode(Frames(message, 1).reader(), draws)
    ours, theirs, back = (1e9 * time / x.size for time in speed.seconds(*calls, turns=3))
    tracemalloc.start()
    form.encode(x[None], draws)
    peak = tracemalloc.get_traced_memory()[1] / x.nbytes
    tracemalloc.stop()
    sizes = {"× smaller": x.nbytes / message.size, "peak × input": peak}
    return {**sizes, "ns": ours, "baseline": theirs, "decoding": back, "met": ours <= theirs}


def rand_k() -> Iterator[Row]:
    rng, times = np.random.default_rng(0), []
    for size in SIZES:
        x = vectors(size)
        ours, theirs = speed.seconds(encoder("rand_k(k=30)", x), lambda i, x=x: speed.numpy_rand_k(x(i), 30, rng))
        times.append(ours)
        yield {"d": size, "k": 30, **race(ours, theirs, None), "met": ours < 2 * times[0]}


def memory() -> Iterator[Row]:
    inputs = {dtype: vectors(10**6, dtype)(0) for dtype in ("float64", "float32")}
    for description in speed.LEAN:
        peaks = {f"× {dtype} input": speed.extra_memory(description, x) for dtype, x in inputs.items()}
        yield {"compressor": description, **peaks, "met": max(peaks.values()) <= 2}


def coder() -> Iterator[Row]:
    """The entropy coder alone, beside constriction's. Only fedsim's bytes include the histogram and the frame."""
    for size, levels in [(300, 4), (10**5, 127), (10**7, 1)]:
        x, rng = vectors(size)(0), np.random.default_rng(0)
        steps = np.frombuffer(speed.numpy_steps(x, levels, np.linalg.norm(x), rng), np.int8, offset=4).astype(np.int32)
        symbols = 2 * np.abs(steps) - (steps > 0)

        def own(_: int, rows: Array = symbols.astype(SYMBOL)[None], levels: int = levels) -> Array:  # noqa: B008
            out = Writer(1, max_symbol_bits(rows.size, levels) // 8 + 1)
            write_symbols(out, rows, levels)
            return out.framed()

        ours, theirs = speed.seconds(own, lambda _, symbols=symbols: speed.constriction_code(symbols))
        lengths = {"bytes": own(0).size, "baseline bytes": speed.constriction_code(symbols).nbytes}
        yield {"d": size, "levels": levels, "entropy": entropy_bytes(symbols), **lengths, **race(ours, theirs, None)}


def cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "NO"
    if isinstance(value, float):
        return f"{value:,.{2 if value < 10 else 1 if value < 1000 else 0}f}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else value


def main() -> int:
    every = (sizes, errors, rates, top_k, hard, quantisers, near_limit, networks, rand_k, memory, coder)
    parts = {part.__name__: part for part in every}
    missed = False
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            rows = list(parts[name]())
            table = Table(*rows[0], title=name, box=None)
            for row in rows:
                table.add_row(*map(cell, row.values()))
            Console(width=170).print(table, "")
            missed |= any(cell(row["met"]) == "NO" for row in rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
