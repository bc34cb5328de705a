"""`fednl` where no μ is known."""

import numpy as np

from tests.support import run


def test_the_guess_of_mu_gives_way_unless_it_was_stated(tmp_path):
    random = np.random.default_rng(0)
    columns = random.normal(size=(200, 5))
    targets = columns.sum(axis=1) + 0.1 * random.normal(size=200)
    table = np.column_stack([columns * [1e-3, 0.1, 1, 100, 1e4], targets])
    np.savetxt(tmp_path / "raw.csv", table, delimiter=",", header="a,b,c,d,e,y", comments="")
    problem = {"name": "ridge", "data": str(tmp_path / "raw.csv")}
    runs = [{"label": "default"}, {"label": "stated", "mu": 1e5}]
    study = {"method": "fednl", "workers": 4, "rounds": 40, "stop": {"gap": 1e-8}, "problem": problem, "run": runs}
    results = run(study, tmp_path / "out")
    assert results["default"].record["status"] == "reached"
    assert results["stated"].history.gap.iloc[-1] > 0.1
