"""What the soak, scale and cluster benchmarks share."""

import sys
from pathlib import Path

import tomli_w

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "fedsim"]


def write_study(folder, study):
    path = Path(folder, "study.toml")
    path.write_text(tomli_w.dumps(study))
    return path


def require(holds, claim):
    print(f"{'yes' if holds else 'NO ':3} {claim}", flush=True)
    if not holds:
        sys.exit(1)
