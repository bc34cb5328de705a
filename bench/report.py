"""How long reports and figures take: `python -m bench.report [FOLDER]`. The runs are kept in FOLDER."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import fedsim

GRID = {
    "workers": 8,
    "rounds": 400,
    "problem": {"name": "logistic", "data": "breast_cancer", "standardize": True, "l2": 0.01},
    "method": ["diana", "ef21"],
    "uplink": "rand_k(k=[1, 2, 3, 4, 6, 8, 12, 16, 20, 30])",
    "step": [0.005, 0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.6, 1.2, 2.5],
}
PAPER = {
    "workers": 8,
    "rounds": 400,
    "seed": [0, 1, 2, 3, 4],
    "problem": {"name": "softmax", "data": ["iris", "wine", "breast_cancer"], "standardize": True, "l2": 0.01},
    "method": ["dcgd", "diana", "rand_diana", "marina", "ef21"],
    "uplink": "rand_k(ratio=0.25)",
}
PAGE_SECONDS = {"quickstart": 2.0, "grid": 4.0}
FIGURE_SECONDS = 3.0


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fedsim", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> int:
    root = Path(sys.argv[1] if len(sys.argv) > 1 else "results/bench-report")
    for name, study in {"quickstart": "quickstart", "grid": GRID, "paper": PAPER}.items():
        if not (root / name / "report.html").exists():
            fedsim.run(study, root / name)
    with TemporaryDirectory() as out:
        figure = min(seconds("figure", root / "paper", "--out", f"{out}/figure.pdf") for _ in range(3))
    print(f"a figure of 15 curves, of 5 seeds each: {figure:.2f} s (limit {FIGURE_SECONDS:g} s)")
    missed = figure > FIGURE_SECONDS
    for name, limit in PAGE_SECONDS.items():
        with TemporaryDirectory() as out:
            page = min(seconds("report", root / name, "--out", out, "--no-figures") for _ in range(3))
            whole = seconds("report", root / name, "--out", out)
            figures = len(list(Path(out).glob("figures/*/*.pdf")))
            megabytes = Path(out, "report.html").stat().st_size / 1e6
        print(
            f"{name}, {len(fedsim.load(root / name))} runs: page ({megabytes:.1f} MB) and tables {page:.2f} s "
            f"(limit {limit:g} s); with {figures} figures as PDF and PNG {whole:.1f} s"
        )
        missed |= page > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
