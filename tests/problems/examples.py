"""Problems for the invariants, as runs. A registered one that is not listed is run with its defaults."""

from tests.support import BREAST_CANCER, sparse_classes


def runs(folder):
    sparse_classes(folder / "rows")
    from_file = {"data": str(folder / "rows"), "l2": 0.01}
    return [
        {"problem": BREAST_CANCER},
        {"problem": {**from_file, "name": "logistic", "partition": "contiguous"}},
        {"problem": {**from_file, "name": "neyman_pearson", "loss": "hinge", "budget": 0.9}},
    ]
