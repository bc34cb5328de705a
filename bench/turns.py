"""Where a worker's round goes when it has a core to itself, and when 11 ranks take turns on the cores.

python -m bench.turns [LIBSVM file]
"""

import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import thread_time

import numpy as np

from fedsim.methods.diana import DIANA

PHASES = ("gradient", "compress and send", "wait and receive")
SPENT = np.zeros(len(PHASES))


@dataclass(frozen=True, kw_only=True)
class Timed(DIANA):
    def worker_round(self, s, local, server):
        start = thread_time()
        difference = local.grad_f(s.x) - s.h
        computed = thread_time()
        self.send_difference(s, difference, server, None)
        sent = thread_time()
        self.follow(s, server)
        if server.round:
            SPENT[:] += computed - start, sent - computed, thread_time() - sent

    def worker_metrics(self, s, local, x_star):
        return {phase: np.full(local.workers.size, seconds) for phase, seconds in zip(PHASES, SPENT, strict=True)}

    def server_metrics(self, s, means, x_star):
        return means


def main():
    from bench.rounds import like_w2a, summary

    with TemporaryDirectory() as folder:
        whole = Path(sys.argv[1]).absolute() if sys.argv[1:] else like_w2a(Path(folder) / "rows")
        rows = whole.read_text().splitlines(keepends=True)
        (tenth := Path(folder) / "tenth").write_text("".join(rows[::10]))
        for data, workers in ((tenth, 1), (whole, 10)):
            study = {"workers": workers, "rounds": 3000, "evaluate_every": 3000, "step": 0.05}
            study |= {"method": f"{__file__}:Timed", "uplink": "rand_k(k=30)"}
            run = summary({**study, "problem": {"name": "logistic", "data": str(data)}}, workers + 1).iloc[0]
            phases = ", ".join(f"{phase} {run[phase] / run['round'] * 1e6:.0f}" for phase in PHASES)
            print(
                f"{workers + 1} ranks: {run['seconds'] / run['round'] * 1e6:.0f} µs a round. A worker's CPU: {phases}"
            )


if __name__ == "__main__":
    main()
