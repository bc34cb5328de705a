"""Every registered method, compressor and problem: the same iterates and bytes at any layout and across a resume."""

from fedsim.compressors.base import Compressor
from fedsim.methods.base import Method
from fedsim.problems.base import Problem
from fedsim.testing import violations
from tests.compressors.examples import COMPRESSORS
from tests.methods.examples import RUNS
from tests.network import examples as network
from tests.problems import examples as convex
from tests.problems.learning import examples as neural
from tests.support import BREAST_CANCER


def assert_conform(runs, **shared):
    numbered = [{"label": f"{number} {run}"[:150], **shared, **run} for number, run in enumerate(runs)]
    found = violations({"rounds": 12, "seed": 3, "run": numbered})
    assert len(found) == len(runs)
    assert {label: faults for label, faults in found.items() if faults} == {}


def test_methods():
    unlisted = Method.names.keys() - {run["method"] for run in RUNS}
    assert_conform([*RUNS, *({"method": name} for name in sorted(unlisted))], problem=BREAST_CANCER)


def test_networks():
    assert_conform(network.RUNS, problem=BREAST_CANCER)


def test_compressors():
    unlisted = Compressor.names.keys() - {text.partition("(")[0] for text in COMPRESSORS}
    # Perm-K deals one permutation among the workers, which means nothing for a broadcast.
    runs = [
        {"uplink": text, "downlink": "float32" if "perm_k" in text else text}
        for text in [*COMPRESSORS, *sorted(unlisted)]
    ]
    assert_conform(runs, method="safe_ef", step=0.01, problem=BREAST_CANCER)


def test_problems(tmp_path):
    listed = [*convex.runs(tmp_path), *neural.runs(tmp_path)]
    unlisted = Problem.names.keys() - {run["problem"]["name"] for run in listed} - neural.UNAVAILABLE
    runs = [*listed, *({"problem": {"name": name}} for name in sorted(unlisted))]
    sampled = [{"workers_per_round": 2, "threshold": 0.1, **run} for run in runs]
    for run in sampled:
        run["problem"] = {key: value for key, value in run["problem"].items() if key != "share_buffers_every"}
    assert_conform([*runs, *sampled], method="safe_ef", uplink="top_k(ratio=0.5)", step=0.01)


def test_local_training_of_networks():
    assert_conform(neural.local_runs(), evaluate_every=6, rounds=6)


LEAKY = """
from dataclasses import dataclass
from fedsim.methods.gd import GD

@dataclass(frozen=True, kw_only=True)
class CohortMean(GD):
    def worker_round(self, s, local, server):
        gradients = local.grad_f(s.x)
        server.send(gradients - 0.5 * gradients.mean(axis=0), self.uplink)
        s.x += server.receive(self.downlink)

@dataclass(frozen=True, kw_only=True)
class HiddenState(GD):
    def server_round(self, s, workers):
        s._calls = getattr(s, "_calls", 0) + 1
        self.descend(s, workers.mean(self.uplink) / s._calls, workers)

@dataclass(frozen=True, kw_only=True)
class UndeclaredState(GD):
    def server_round(self, s, workers):
        s.calls = getattr(s, "calls", 0) + 1
        self.descend(s, workers.mean(self.uplink) / s.calls, workers)
"""


def test_the_check_catches_what_it_is_for(tmp_path):
    (tmp_path / "leaky.py").write_text(LEAKY)
    runs = [{"method": f"{tmp_path}/leaky.py:{name}"} for name in ("CohortMean", "HiddenState", "UndeclaredState")]
    found = violations({"rounds": 6, "problem": BREAST_CANCER, "run": runs})
    assert any(fault.startswith("at an uneven split, it differs in x") for fault in found["CohortMean"])
    assert [fault.partition(",")[0] for fault in found["HiddenState"]] == ["resumed on another number of ranks"]
    assert found["UndeclaredState"] == []
