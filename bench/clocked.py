"""FedAvg that notes when each round ends, so that a timing leaves out the evaluations."""

import time
from dataclasses import dataclass
from pathlib import Path

from fedsim.methods import fedavg


@dataclass(frozen=True, kw_only=True)
class FedAvg(fedavg.FedAvg):
    log: str = ""

    def server_round(self, s, workers):
        super().server_round(s, workers)
        with Path(self.log).open("a") as file:
            print(time.perf_counter(), file=file)
