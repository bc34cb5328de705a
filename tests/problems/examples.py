"""Problems for the invariants, as runs. A registered one that is not listed is run with its defaults."""

from tests.support import BREAST_CANCER, sparse_classes


def runs(folder):
    sparse_classes(folder / "rows")
    sparse_classes(folder / "held_out", rows=7, seed=1)
    from_file = {"data": str(folder / "rows"), "l2": 0.01}
    skewed = {"partition": "dirichlet(alpha=0.2)"}
    problems = [
        {**BREAST_CANCER, "nonconvex": 0.1, "batch": 7},
        {**from_file, "name": "logistic", "partition": "contiguous", "test_data": str(folder / "held_out")},
        {**from_file, **skewed, "name": "neyman_pearson", "loss": "hinge", "budget": 0.9},
        {**from_file, **skewed, "name": "neyman_pearson", "budget": 0.68, "batch": 3, "constraint_batch": 2},
        {**from_file, "name": "hinge", "radius": 0.02, "norm": "l1", "constraint_noise": 0.01},
        {"name": "ridge", "data": "conditioned(features=7, noise=1)", "radius": 0.01},
        {"name": "absolute", "data": "l1_regression(features=9)", "radius": 0.01, "norm": "linf"},
        {"name": "softmax", "data": "iris", "l2": 0.1, **skewed},
        {"name": "softmax", "data": "gaussian(rows=90, features=9, density=0.4, classes=3)", "l2": 0.1, "batch": 4},
        {"name": "l1_norm", "size": 9, "batch": 3},
        {"name": "worst_case", "horizon": 12, "constraint_noise": 0.1},
    ]
    return [{"problem": problem} for problem in problems]
