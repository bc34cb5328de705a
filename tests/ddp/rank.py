"""One of two gloo ranks: python -m tests.ddp.rank RANK FOLDER. It saves what each case gave."""

import io
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

import fedsim
from tests.compressors.layered import SHAPES, arrays, first_qs, noise

STEPS, SEED = 6, 5
FROM_LAST = f"{Path(__file__).parents[1]}/methods/channel_plugins.py:FromLast"
COMPRESSORS = [
    "float32",
    "top_k(ratio=0.1)",
    "rand_k(k=20, values=natural)",
    "perm_k",
    "trellis(bits=2)",
    "low_rank(rank=1)",
    "per_layer(matrices=top_k(k=3, chunk=16, values=blocks(bits=2)), others=float16)",
    "power_sgd(rank=2)",
    "per_layer(matrices=power_sgd(rank=1), others=qsgd(levels=3))",
    FROM_LAST,
]
VARIED = ["rand_k(k=20, values=natural)", "power_sgd(rank=2)", FROM_LAST]
LAYOUTS = {
    "unused": {"find_unused_parameters": True},
    "static": {"static_graph": True},
    "views": {"gradient_as_bucket_view": True},
    "strided": {"strided": True},
}


class Prescribed(torch.nn.Module):
    """Its gradient is its input."""

    def __init__(self, shapes, strided, dtype):
        super().__init__()
        weights = [torch.zeros(shape, dtype=dtype) for shape in shapes]
        weights = [w.mT.contiguous().mT if strided and w.ndim > 1 else w for w in weights]
        self.weights = torch.nn.ParameterList(weights)

    def forward(self, gradient):
        terms = zip(self.weights, arrays(gradient), strict=False)
        return sum((weight * torch.tensor(part)).sum() for weight, part in terms)


def wrapped(state, hook, shapes=SHAPES, strided=False, dtype=torch.float32, **options):
    model = DistributedDataParallel(Prescribed(shapes, strided, dtype), **{"bucket_cap_mb": 2e-4, **options})
    model.register_comm_hook(state, hook)
    return model


def gradients(model, steps, spoiled=None):
    found = []
    for step in steps:
        gradient = noise(step, dist.get_rank())
        if (step, dist.get_rank()) == spoiled:
            gradient[3] = np.inf
        model.zero_grad()
        model(gradient).backward()
        found.append(torch.cat([weight.grad.ravel() for weight in model.parameters()]).double())
    return torch.stack(found)


def case(compressor, error_feedback=True, spoiled=None, **options):
    state, hook = fedsim.ddp.hook(compressor, error_feedback=error_feedback, seed=SEED)
    buckets = []

    def watching(state, bucket):
        buckets.append(bucket.index())
        return hook(state, bucket)

    found = gradients(wrapped(state, watching, **options), range(STEPS), spoiled)
    return {"gradients": found, "buckets": buckets, **state.state_dict()}


def resumed(compressor):
    state, hook = fedsim.ddp.hook(compressor, seed=SEED)
    before = gradients(wrapped(state, hook), range(3))
    torch.save(state.state_dict(), file := io.BytesIO())
    state, hook = fedsim.ddp.hook(compressor, seed=SEED)
    state.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    after = gradients(wrapped(state, hook, bucket_cap_mb=25), range(3, STEPS))
    return {"gradients": torch.cat([before, after]), **state.state_dict()}


def pytorchs_power_sgd():
    """From the same first Q. It compresses nothing in its first two steps, and goes by the order in its bucket."""
    state = powerSGD_hook.PowerSGDState(None, 2, start_powerSGD_iter=2, min_compression_rate=1)
    qs = first_qs(2, SEED)

    def primed(state, bucket):
        if state.iter == 2:
            order = [places[weight] for weight in bucket.parameters() if places[weight] in qs]
            state.q_memory_dict[0] = torch.cat([torch.tensor(qs[place]).float().ravel() for place in order])
            state.p_memory_dict[0] = torch.empty(2 * sum(SHAPES[place][0] for place in order))
        return powerSGD_hook.powerSGD_hook(state, bucket)

    # Its hook cannot take a parameter without a side.
    model = wrapped(state, primed, [shape or (1,) for shape in SHAPES], bucket_cap_mb=25)
    places = {weight: place for place, weight in enumerate(model.parameters())}
    gradients(model, range(2))
    return gradients(model, range(STEPS))


def refusal(action):
    try:
        action()
    except fedsim.InputError as error:
        return str(error)
    return "accepted"


def refusals(saved):
    def loaded(compressor, changes, shapes=SHAPES):
        state, hook = fedsim.ddp.hook(compressor, seed=SEED)
        state.load_state_dict(saved | changes)
        gradients(wrapped(state, hook, shapes), [0])

    def sparse():
        model = DistributedDataParallel(torch.nn.Embedding(5, 3, sparse=True))
        model.register_comm_hook(*fedsim.ddp.hook("sign"))
        model(torch.tensor([1])).sum().backward()

    shared = fedsim.ddp.hook("sign")
    return {
        "rank": refusal(lambda: loaded("float32", {"rank": 1 - dist.get_rank()})),
        "compressor": refusal(lambda: loaded("sign", {})),
        "model": refusal(lambda: loaded("float32", {}, SHAPES[:2])),
        "k": refusal(lambda: case("top_k(k=9999)")),
        "sparse": refusal(sparse),
        "twice": refusal(lambda: [gradients(wrapped(*shared), [0]) for _ in range(2)]),
    }


def main(rank, folder):
    torch.set_num_threads(1)
    options = {"rank": rank, "world_size": 2, "timeout": timedelta(seconds=300)}
    dist.init_process_group("gloo", f"file://{folder}/store", **options)
    found = {compressor: case(compressor) for compressor in COMPRESSORS}
    for compressor in VARIED:
        found |= {f"{compressor} {name}": case(compressor, **options) for name, options in LAYOUTS.items()}
        found[f"{compressor} resumed"] = resumed(compressor)
    for compressor in ("top_k(ratio=0.1)", "float32", "power_sgd(rank=2)"):
        found[f"{compressor} overflow"] = case(compressor, spoiled=(2, 1))
    for dtype in (torch.float64, torch.bfloat16):
        found[str(dtype)] = case("float32", dtype=dtype)
    found["unbiased"] = case("rand_k(k=20)", error_feedback=False)
    found["pytorch"] = pytorchs_power_sgd()
    found["refusals"] = refusals(found["float32"])
    found["loaded MPI"] = "mpi4py" in sys.modules
    torch.save(found, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
