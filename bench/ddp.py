"""`fedsim.ddp.hook` beside PyTorch's own hooks, on two gloo ranks on loopback with a thread each.

python -m bench.ddp [WIDTH...]      Of a network of eight square layers; 256 and 1024 by default.
"""

import os
import statistics
import sys
import time
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

import fedsim

RANKS, LAYERS, BATCH, WARM_UP, STEPS = 2, 8, 32, 3, 9
COMPRESSORS = [
    "power_sgd(rank=4)",
    "top_k(ratio=0.01)",
    "top_k(k=64, chunk=4096, values=blocks(bits=2))",
    "float16",
]


class PlainTopK:
    """Top-1 % of each bucket with error feedback, as one would write it in PyTorch."""

    def __init__(self):
        self.errors, self.bytes_sent = {}, 0

    @staticmethod
    def hook(state, bucket):
        gradient = bucket.buffer()
        error = state.errors.setdefault((bucket.index(), gradient.numel()), torch.zeros_like(gradient)).add_(gradient)
        indices = error.abs().topk(gradient.numel() // 100, sorted=False).indices
        message = torch.stack([indices.int(), error[indices].view(torch.int32)])
        error[indices] = 0
        state.bytes_sent += message.nbytes
        dist.all_gather(messages := [torch.empty_like(message) for _ in range(RANKS)], message)
        gradient.zero_()
        for positions, values in messages:
            gradient.index_add_(0, positions, values.view(torch.float32), alpha=1 / RANKS)
        future = torch.futures.Future()
        future.set_result(gradient)
        return future


def contenders(width):
    """Each one's state and hook, and its bytes a step if it does not count them."""
    size, power = LAYERS * width * (width + 1), powerSGD_hook.PowerSGDState(None, 4, start_powerSGD_iter=2)
    return {
        "PyTorch, no hook": (None, None, 4 * size),
        "PyTorch's fp16_compress_hook": (None, default_hooks.fp16_compress_hook, 2 * size),
        "PyTorch's powerSGD_hook, rank 4": (power, powerSGD_hook.powerSGD_hook, 4 * LAYERS * (8 * width + width)),
        "a plain hook with torch.topk, 1 %": (PlainTopK(), PlainTopK.hook, None),
        **{compressor: (*fedsim.ddp.hook(compressor), None) for compressor in COMPRESSORS},
    }


def step_seconds(width, state, hook):
    torch.manual_seed(dist.get_rank())
    layers = [layer for _ in range(LAYERS) for layer in (torch.nn.Linear(width, width), torch.nn.Tanh())]
    # With several buckets, the collectives of PyTorch's PowerSGD get out of order on gloo, and a rank aborts.
    one_bucket = {"bucket_cap_mb": 1e4} if hook is powerSGD_hook.powerSGD_hook else {}
    model, seconds = DistributedDataParallel(torch.nn.Sequential(*layers), **one_bucket), []
    if hook:
        model.register_comm_hook(state, hook)
    for _ in range(WARM_UP + STEPS):
        inputs = torch.randn(BATCH, width)
        model.zero_grad()
        dist.barrier()
        start, cpu_start = time.perf_counter(), time.process_time()
        model(inputs).square().sum().backward()
        seconds.append((time.perf_counter() - start, time.process_time() - cpu_start))
    return map(statistics.median, zip(*seconds[WARM_UP:], strict=True))


def show(line):
    if dist.get_rank() == 0:
        print(line, flush=True)


def one_rank(rank, folder, widths):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=RANKS)
    for width in widths:
        show(f"{LAYERS * width * (width + 1):,} parameters: a step's ms by the clock, ms of CPU and bytes, on a rank")
        for name, (state, hook, size) in contenders(width).items():
            wall, cpu = step_seconds(width, state, hook)
            show(f"{name:50} {1e3 * wall:7.1f} {1e3 * cpu:7.1f} {size or state.bytes_sent // (WARM_UP + STEPS):12,}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(one_rank, (folder, list(map(int, sys.argv[1:])) or [256, 1024]), RANKS)
