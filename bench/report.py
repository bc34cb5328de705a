"""How long reports take, from a fresh process: `python -m bench.report [FOLDER]`. The runs are kept in FOLDER."""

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
STUDIES = {"quickstart": ("quickstart", 2.0), "grid": (GRID, 4.0)}
"""Each with the most seconds that its page and tables may take."""


def seconds(folder: Path, out: str, *flags: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "fedsim", "report", str(folder), "--out", out, *flags]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> int:
    root, missed = Path(sys.argv[1] if len(sys.argv) > 1 else "results/bench-report"), False
    for name, (study, limit) in STUDIES.items():
        if not (root / name / "report.html").exists():
            fedsim.run(study, root / name)
        with TemporaryDirectory() as out:
            page = min(seconds(root / name, out, "--no-figures") for _ in range(3))
            whole, figures = seconds(root / name, out), len(list(Path(out).glob("figures/*/*.pdf")))
            megabytes = Path(out, "report.html").stat().st_size / 1e6
        print(
            f"{name}, {len(fedsim.load(root / name))} runs: page ({megabytes:.1f} MB) and tables {page:.2f} s "
            f"(limit {limit:g} s); with {figures} figures as PDF and PNG {whole:.1f} s"
        )
        missed |= page > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
