"""Problems and data over real MPI."""

import numpy as np
import pytest

from fedsim.core.errors import InputError
from fedsim.planning.plan import build_problem
from tests.support import BREAST_CANCER, command, run, write_study

OWN = """
import sys
from dataclasses import dataclass
import numpy as np
from fedsim.problems.linear.models import Softmax
from fedsim.problems.simple import SimpleProblem

@dataclass(frozen=True, kw_only=True)
class Centres(SimpleProblem):
    size: int = 3

    def worker_data(self, worker, workers, rng):
        return np.full(self.size, float(worker))

    def value(self, x, centre):
        return np.sum((x - centre) ** 2) / 2

    def gradient(self, x, centre):
        return x - centre

    def smoothness(self, centre):
        return 1

    def strong_convexity(self, centre):
        return 1

    def solution(self, centres):
        return np.mean(centres, axis=0)

class Capped(Centres):
    def constraint(self, x, centre):
        return x[0] - 1

    def constraint_gradient(self, x, centre):
        return np.eye(self.size)[0]

    def solution(self, centres):
        return None

class Misshapen(SimpleProblem):
    size = 3
    value = Centres.value

    def gradient(self, x, centre):
        return x[:2]

class Lean(Softmax):
    def oracle(self, shard, workers, space):
        assert not {"scipy.optimize", "pandas", "sklearn", "requests"} & sys.modules.keys()
        return super().oracle(shard, workers, space)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("problems")
    (folder / "own.py").write_text(OWN)
    for name, count in (("train", 90), ("test", 31)):
        rows = (f"{n % 3 + n / 1000};{'abcd'[n % 4]};{['x', 'y', 'z'][n % 3]}\n" for n in range(count))
        (folder / f"{name}.csv").write_text("Size;Site;Kind\n" + "".join(rows).replace(".", ","))
    return folder


@pytest.fixture(scope="module")
def results(folder):
    table = {"data": str(folder / "train.csv"), "test_data": str(folder / "test.csv"), "target": "kind"}
    table |= {"name": f"{folder}/own.py:Lean", "worker_column": "site", "intercept": True, "standardize": True}
    hopeless = {"name": "neyman_pearson", "data": "gaussian(features=3)", "budget": 0.01}
    runs = [
        {"label": "table", "method": "gd", "problem": {**table, "l2": 0.01}},
        {"label": "own", "method": "diana", "uplink": "rand_k(k=1)", "problem": {"name": f"{folder}/own.py:Centres"}},
        {"label": "capped", "method": "safe_ef", "step": 0.05, "problem": {"name": f"{folder}/own.py:Capped"}},
        {"label": "batches", "method": "gd", "step": 0.1, "batch": 5, "problem": BREAST_CANCER},
        {"label": "hopeless", "method": "safe_ef", "problem": hopeless},
    ]
    return run({"workers": 4, "rounds": 600, "run": runs}, folder / "out", ranks=3)


def test_a_table_trains_to_its_optimum_on_workers_that_import_little(results):
    history = results["table"].history
    assert history["test_accuracy"].iloc[[0, -1]].tolist() == pytest.approx([11 / 31, 1])
    assert history["distance"].iloc[-1] < 1e-6


def test_a_simple_problem_gets_theory_steps_a_gap_and_a_constraint(results):
    np.testing.assert_allclose(results["own"].x, 1.5)
    assert results["own"].history["gap"].iloc[[0, -1]].tolist() == pytest.approx([1.5 * 1.5**2, 0])
    np.testing.assert_allclose(results["capped"].x, [1, 1.5, 1.5], atol=0.1)
    assert results["capped"].x[0] <= 1


def test_a_simple_problems_wrong_shape_is_bad_input(folder):
    with pytest.raises(InputError, match=r"Misshapen.gradient must return an array of shape \(3,\), not shape \(2,\)"):
        build_problem({"name": f"{folder}/own.py:Misshapen"}).prepare(2)


def test_minibatches_change_each_round_and_are_counted(results):
    last = results["batches"].history.iloc[-1]
    assert last["samples"] == 600 * 4 * 5
    assert 1e-6 < last["gap"] < 1e-2


def test_a_budget_that_no_model_meets(results):
    row = results.summary.set_index("label").loc["hopeless"]
    assert row["status"] == "infeasible"
    assert np.isnan(row["gap"])


def test_a_damaged_file_is_exit_status_2(tmp_path):
    (tmp_path / "cut").write_text("1 1:1\n-1 1:2 3")
    study = write_study(tmp_path / "study.toml", {"method": "gd", "problem": {"name": "logistic", "data": "cut"}})
    done = command("run", study, "--ranks", 2, cwd=tmp_path)
    assert done.returncode == 2
    assert "cut: line 2" in done.stderr
    assert "Traceback" not in done.stderr
