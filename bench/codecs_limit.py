"""Error against measured bits on Gaussian vectors, beside Shannon's limit. The tests use the same targets.

python -m bench.codecs_limit [FIGURE]   Prints every compressor's points and draws them, by default for the manual.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fedsim
from bench.codecs_sizes import INPUTS

SIZE, SEEDS = 10_000, range(100, 105)
TARGETS = {"dithered": {1: 0.60, 2: 0.105, 3: 0.0245}, "trellis": {1: 0.30, 2: 0.075, 3: 0.0188}}
UNBIASED = {
    "dithered": ("dithered(bits={})", (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4)),
    "eden": ("eden(bits={})", (1, 2, 3, 4)),
    "qsgd": ("qsgd(levels={})", (4, 8, 16, 24, 48, 72, 127)),
    "natural_dithering": ("natural_dithering(levels={})", (3, 4, 5, 6, 7, 8, 9, 11)),
    "natural": ("natural", (0,)),
    "terngrad": ("terngrad", (0,)),
    "rand_k": ("rand_k(ratio={})", (0.06, 0.09, 0.125)),
    "perm_k": ("perm_k", (0,)),
    "induced": ("induced(biased=sign, unbiased=qsgd(levels={}))", (4, 16, 48, 127)),
}
CONTRACTIVE = {
    "trellis": ("trellis(bits={})", (0.75, 1, 1.5, 2, 3, 4)),
    "blocks": ("blocks(bits={}, size=256)", (1, 2, 3, 4)),
    "sign": ("sign", (0,)),
    "ternary": ("ternary(ratio={})", (0.02, 0.05, 0.1, 0.2, 0.4, 1.0)),
    "top_k": ("top_k(ratio={})", (0.01, 0.03, 0.06, 0.11)),
    "low_rank": ("low_rank(rank={})", (1, 2, 4, 6)),
    "bernoulli": ("bernoulli(p={})", (0.06, 0.125)),
}


class Point(NamedTuple):
    bits: float
    """Of whole messages, an entry."""
    error: float
    """Squared, over ‖x‖²."""


def measure(description: str, name: str = "Gaussian", size: int = SIZE, seeds: range = SEEDS) -> Point:
    codec, points = fedsim.compressor(description, workers=10), []
    for seed in seeds:
        x = INPUTS[name](np.random.default_rng(seed), size)
        message = codec.encode(x, seed)
        points.append((8 * len(message) / size, np.sum((codec.decode(message, size, seed) - x) ** 2) / (x @ x)))
    return Point(*map(float, np.mean(points, axis=0)))


def at_rate(name: str, bits: int, size: int = SIZE) -> float:
    """The error at exactly `bits` measured bits an entry, between the settings on either side."""
    points = [measure(f"{name}(bits={bits + change})", size=size) for change in (-0.1, 0, 0.1)]
    return float(np.exp(np.interp(bits, [point.bits for point in points], np.log([point.error for point in points]))))


def errors() -> Iterator[dict[str, Any]]:
    for size in (SIZE, 10**6):
        for name, targets in TARGETS.items():
            for bits, target in targets.items():
                point, exact = measure(f"{name}(bits={bits})", size=size), at_rate(name, bits, size)
                limit = 1 / (4**bits - 1) if name in UNBIASED else 4.0**-bits
                figures = {"measured bits": point.bits, "error": point.error, "at exactly bits": exact, "limit": limit}
                cells = {key: f"{value:.4f}" for key, value in {**figures, "target": target}.items()}
                yield {"d": size, "compressor": name, "bits": bits, **cells, "met": max(point.error, exact) <= target}


def rates() -> Iterator[dict[str, Any]]:
    for name in (*TARGETS, "eden"):
        for bits in (1, 2, 3):
            measured = {shape: measure(f"{name}(bits={bits})", shape).bits for shape in INPUTS}
            met = all(abs(rate / bits - 1) <= 0.1 for rate in measured.values())
            yield {"compressor": name, "bits": bits, **measured, "met": met}


def draw(path: Path) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    figure, bits = Figure(figsize=(9, 4.6), layout="constrained"), np.linspace(0.1, 4.2, 100)
    panels = {"Unbiased": (UNBIASED, 1 / (4**bits - 1)), "Contractive": (CONTRACTIVE, 4**-bits)}
    for axes, (title, (family, limit)) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        axes.plot(bits, limit, "k--", linewidth=1, label="Shannon's limit")
        for marker, (name, (template, settings)) in zip("os^vDP<X>", family.items(), strict=False):
            seeds = range(100, 1100) if name == "bernoulli" else SEEDS
            points = [measure(template.format(setting), seeds=seeds) for setting in settings]
            axes.plot(*zip(*points, strict=True), marker=marker, markersize=4, linewidth=1.2, label=name)
            for setting, point in zip(settings, points, strict=True):
                print(f"{template.format(setting):50} {point.bits:6.3f} bits  error {point.error:.4g}")
        axes.set(title=title, xlabel="measured bits an entry", yscale="log", xlim=(0, 4.2), ylim=(0.003, 20))
        axes.grid(alpha=0.25)
        axes.legend(loc="lower left", fontsize=8, frameon=False)
    figure.axes[0].set_ylabel("squared error / ‖x‖²")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "fedsim"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    draw(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "figures" / "error-bits.svg")
