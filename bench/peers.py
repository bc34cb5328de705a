"""DIANA written by hand over raw MPI, torch.distributed (gloo) and Flower, with a process a worker, on loopback.

Flower pins its own versions of many libraries, so FLOWER_PYTHON may name another environment's Python for it.
As a module, this is one of those processes, and the server prints its rounds a second.
"""

import os
import socket
import subprocess
import sys
import time
from importlib.util import find_spec

import numpy as np

from bench.loops import STEP, K, deal

WARM_UP = 20
LOCAL_ONLY = {"GLOO_SOCKET_IFNAME": "lo", "FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


class Diana:
    """One process's side. A message is 30 float64 values and their 2-byte indices."""

    def __init__(self, path, rank, workers):
        self.shard, self.workers, self.rng = deal(path, workers)[rank - 1], workers, np.random.default_rng(rank)
        self.size = self.shard.rows.shape[1]
        self.x, self.shift, self.total = np.zeros((3, self.size))
        self.message = np.empty(10 * K, np.uint8)
        self.values, self.kept = self.message[: 8 * K].view(np.float64), self.message[8 * K :].view(np.uint16)
        self.times = []

    def compress(self):
        self.kept[:] = self.rng.choice(self.size, K, replace=False)
        self.values[:] = (self.shard.gradient(self.x) - self.shift)[self.kept] * (self.size / K)
        self.shift[self.kept] += K / self.size * self.values

    def add(self):
        self.total[self.kept] += self.values

    def step(self):
        self.x -= STEP * (self.shift + self.total / self.workers)
        self.shift += K / self.size / self.workers * self.total
        self.total[:] = 0
        self.times.append(time.perf_counter())

    def over(self, send, receive, message, x, rank, rounds):
        for _ in range(rounds):
            if rank:
                self.compress()
                send(message, 0)
                receive(x, 0)
                continue
            for worker in range(1, self.workers + 1):
                receive(message, worker)
                self.add()
            self.step()
            for worker in range(1, self.workers + 1):
                send(x, worker)


def over_mpi(side, rank, rounds, port):
    from mpi4py.MPI import COMM_WORLD

    side.over(COMM_WORLD.Send, COMM_WORLD.Recv, side.message, side.x, rank, rounds)


def over_gloo(side, rank, rounds, port):
    import torch
    from torch import distributed

    distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=side.workers + 1)
    side.over(distributed.send, distributed.recv, *map(torch.from_numpy, (side.message, side.x)), rank, rounds)
    distributed.barrier()


def over_flower(side, rank, rounds, port):
    import logging

    import flwr
    from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays

    class Worker(flwr.client.NumPyClient):
        def fit(self, parameters, config):
            side.x = parameters[0]
            side.compress()
            return [side.message], 1, {}

    class Server(flwr.server.strategy.FedAvg):
        def aggregate_fit(self, server_round, results, failures):
            for _, result in results:
                side.message[:] = parameters_to_ndarrays(result.parameters)[0]
                side.add()
            side.step()
            return ndarrays_to_parameters([side.x]), {}

    logging.getLogger("flwr").setLevel(logging.ERROR)
    address = f"127.0.0.1:{port}"
    if rank:
        flwr.client.start_client(server_address=address, client=Worker().to_client(), max_retries=100)
        return
    everyone = {"min_fit_clients": side.workers, "min_available_clients": side.workers, "fraction_evaluate": 0}
    strategy = Server(initial_parameters=ndarrays_to_parameters([side.x]), **everyone)
    flwr.server.start_server(server_address=address, config=flwr.server.ServerConfig(rounds), strategy=strategy)


def rate(name, data, workers, rounds):
    """Rounds a second, or None if the library is not installed."""
    from fedsim.launch import launcher

    python = os.environ.get("FLOWER_PYTHON") if name == "flower" else None
    if not (python or find_spec({"mpi": "mpi4py", "gloo": "torch", "flower": "flwr"}[name])):
        return None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = [python or sys.executable, "-m", "bench.peers", *map(str, (name, data, workers, rounds, port))]
    # mpiexec only starts gloo's and Flower's processes, and tells each its rank.
    command = [launcher.mpiexec(), "-n", str(workers + 1), *program]
    return float(subprocess.check_output(command, env=launcher.environment() | LOCAL_ONLY, timeout=300))


def main(name, path, workers, rounds, port):
    rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    side = Diana(path, rank, int(workers))
    {"mpi": over_mpi, "gloo": over_gloo, "flower": over_flower}[name](side, rank, int(rounds) + WARM_UP, port)
    if rank == 0:
        print(int(rounds) / (side.times[-1] - side.times[WARM_UP - 1]))


if __name__ == "__main__":
    main(*sys.argv[1:])
