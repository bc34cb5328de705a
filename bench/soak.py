"""Kill a study at random moments, and resume it on other numbers of ranks. It must end as the unbroken one does.

python -m bench.soak [KILLS]      100 by default
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import psutil

import fedsim
from bench.jobs import COMMAND, require, write_study
from tests.runtime.jobs import essence

STUDY = {
    "workers": 6,
    "rounds": 60,
    "evaluate_every": 7,
    "problem": {"name": "logistic", "data": "breast_cancer", "standardize": True, "l2": 0.01},
    "run": [
        {"method": "rand_diana", "uplink": "rand_k(k=6)", "batch": 16},
        {"method": "diana", "uplink": "rand_k(k=3)", "optimizer": "adam", "step": 0.01},
        {"method": "scaffold", "downlink": "top_k(k=3)", "local_steps": 2, "workers_per_round": 2},
        {"method": "ef21", "uplink": "top_k(k=3)", "downlink": "rand_k(k=6)", "batch": 16, "workers_per_round": 1},
        {
            "workers_per_round": [3, 6],
            "method": "safe_ef",
            "uplink": "top_k(k=3)",
            "downlink": "top_k(k=3)",
            "problem": {"name": "neyman_pearson", "budget": 0.1},
        },
    ],
}
KILLS_A_FOLDER = 25


def rounds_stored(out):
    return sum(json.loads(path.read_bytes())["last"]["round"] for path in out.glob("runs/*/run.json"))


def running(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def launch_and_kill(study, out, rng):
    """Who was killed, and the seconds until all processes had gone. None if the study ended first."""
    ranks, due = rng.choice([2, 2, 3, 4]), rounds_stored(out) + rng.randint(1, 8)
    # With a checkpoint after every round, most of the time goes on writing.
    line = [*COMMAND, "run", study, "--out", out, "--ranks", str(ranks), "--set", "checkpoint_seconds=0"]
    job = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while rounds_stored(out) < due and job.poll() is None:
        time.sleep(0.02)
    try:
        family = job.children(recursive=True)
        by_rank = {process.environ().get("PMI_RANK"): process for process in family}
        victims = {
            "the server": [by_rank["0"]],
            "a worker": [by_rank[str(rng.randrange(1, ranks))]],
            "the command": [job],
            "mpiexec": family[:1],
            "everything": [job, *family],
        }
    except (psutil.NoSuchProcess, KeyError):
        if job.wait():
            sys.exit(f"a launch failed unaided: {line}")
        return None
    time.sleep(rng.uniform(0, 0.02))
    victim, killed = rng.choice(list(victims)), time.monotonic()
    for process in victims[victim]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while running([job, *family]):
        if time.monotonic() > killed + 60:
            sys.exit(f"processes are left a minute after killing {victim}: {family}")
        time.sleep(0.02)
    return (victim, time.monotonic() - killed) if job.wait() else None


def main(kills):
    rng, victims, ends, in_a_write = random.Random(0), Counter(), [], Counter()
    seen = set()
    with TemporaryDirectory() as folder:
        study = write_study(folder, STUDY)
        unbroken = essence(fedsim.run(study, Path(folder, "unbroken"), ranks=2).folder)
        while len(ends) < kills:
            out, first = Path(mkdtemp(dir=folder)), len(ends)
            while len(ends) < min(kills, first + KILLS_A_FOLDER) and (kill := launch_and_kill(study, out, rng)):
                victims[kill[0]] += 1
                ends.append(kill[1])
                drafts = {(path.name, path.stat().st_mtime_ns) for path in out.rglob(".*.part")}
                in_a_write.update(name.removeprefix(".fedsim-").removesuffix(".part") for name, _ in drafts - seen)
                seen |= drafts
            claim = f"after {len(ends) - first} kills in {rounds_stored(out)} rounds, the results are the unbroken ones"
            fedsim.run(study, out, ranks=3)
            require(essence(out) == unbroken, claim)
    print(f"killed: {dict(victims)}\nhalf-written files found: {dict(in_a_write)}")
    print(f"seconds until no process was left: median {sorted(ends)[len(ends) // 2]:.2f}, most {max(ends):.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
