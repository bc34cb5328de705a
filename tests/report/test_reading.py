import numpy as np

import fedsim
from fedsim.results import writing
from tests.report.folders import add_run


def test_numbers_come_back_to_the_last_bit(tmp_path):
    gaps = (np.random.default_rng(0).random(50) / 1000).tolist()
    writing.write_summary(tmp_path, [add_run(tmp_path, "a", gaps)])
    results = fedsim.load(tmp_path)
    assert results["a"].history.gap.tolist() == gaps
    assert results.summary.gap.tolist() == gaps[-1:]


def test_every_grid_key_comes_before_the_history_columns(tmp_path):
    writing.write_summary(tmp_path, [add_run(tmp_path, "a", [1]), add_run(tmp_path, "b", [1], grid={"step": 2})])
    assert list(fedsim.load(tmp_path).summary)[:6] == ["label", "method", "status", "seed", "step", "round"]
