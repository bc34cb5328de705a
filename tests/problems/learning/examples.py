"""Neural problems for the invariants, as runs. Rollouts end mid-episode, and a resume falls within an epoch."""

from importlib.util import find_spec

from tests.support import ROOT

_LIBRARIES = {"humanoid": "mujoco", "gymnasium": "gymnasium", "torch": "torch", "language_model": "torch"}
UNAVAILABLE = {name for name, library in _LIBRARIES.items() if not find_spec(library)}
"""The problems whose extra is not installed."""
EXAMPLES = ROOT / "docs" / "examples"
SHORT = {"robots": 2, "unroll": 10, "epochs": 1, "minibatches": 4, "episodes": 2, "width": 8, "horizon": 24}
CONVNET = {"name": "torch", "module": f"{EXAMPLES}/convnet.py:network", "data": f"{EXAMPLES}/convnet.py:test"}
PENDULUM = {"name": "gymnasium", "environment": f"{EXAMPLES}/pendulum.py:make", "budget": 0.5}


def runs(folder):
    eights = {"constraint": f"{EXAMPLES}/convnet.py:loss_on_eights", "budget": 1.5, "constraint_batch": 8}
    rows = {"data": "breast_cancer", "standardize": True, "width": 9, "batch": 5}
    problems = [
        {**SHORT, "name": "cartpole", "budget": 3},
        {**SHORT, "name": "humanoid", "budget": 3},
        {**SHORT, **PENDULUM},
        {**rows, "name": "mlp", "l2": 0.01},
        {**rows, "name": "neural_neyman_pearson", "budget": 0.6, "partition": "by_label", "constraint_batch": 7},
        {**CONVNET, **eights, "device": "cpu", "batch": 4, "share_buffers_every": 4},
        {"name": "language_model", "data": f"{EXAMPLES}/convnet.py", "width": 16, "depth": 1, "context": 8, "batch": 3},
    ]
    return [{"problem": problem, "evaluate_every": 6} for problem in problems if problem["name"] not in UNAVAILABLE]


def local_runs():
    """Workers of unequal size, whose passes end in short batches."""
    rows = {"partition": "dirichlet(alpha=2)", "batch": 29}
    problems = [{"name": "mlp", "data": "iris", "width": 5, **rows}, {**CONVNET, "device": "cpu", **rows}]
    methods = [
        {"method": "diloco", "local_epochs": 1, "uplink": "top_k(ratio=0.1)", "error_feedback": True},
        {"method": "fedavg", "local_steps": 2, "workers_per_round": 2},
    ]
    return [{**method, "problem": own} for own in problems if own["name"] not in UNAVAILABLE for method in methods]
