"""The bundled convex studies."""

import numpy as np
import pytest

from fedsim.planning.prepare import check_names
from fedsim.study.files import bundled_studies, read_study
from fedsim.study.runs import expand_points
from tests.support import public_data, run

CONVEX = {"logistic", "ridge", "absolute", "neyman_pearson", "l1_norm", "worst_case"}
POINTS = {name: expand_points(read_study(name, ["seed=0"])) for name in bundled_studies()}
OFFLINE = [
    name
    for name, points in POINTS.items()
    if all(point.spec.problem["name"] in CONVEX and point.spec.problem.get("data") != "w2a" for point in points)
]


@pytest.fixture(scope="module")
def few_rounds(tmp_path_factory):
    runs = [
        {**point.settings, "label": f"{name} {place}", "rounds": 3}
        for name in OFFLINE
        for place, point in enumerate(POINTS[name])
    ]
    return run({"run": runs}, tmp_path_factory.mktemp("bundled"))


@pytest.mark.parametrize("name", OFFLINE)
def test_every_run_of_a_study_that_needs_no_download_starts(few_rounds, name):
    for place in range(len(POINTS[name])):
        last = few_rounds[f"{name} {place}"].history.iloc[-1]
        assert last["round"] == 3
        assert last.uplink_bytes > 0
        assert np.isfinite(last.objective)


@pytest.mark.parametrize("name", [name for name in POINTS if name.startswith("w2a")])
def test_the_studies_on_w2a_name_only_what_exists(name):
    for point in POINTS[name]:
        check_names(point.spec)
    assert {point.spec.problem["l2"] for point in POINTS[name]} == {0.0064}


def test_the_bundled_counterexample_has_the_papers_identities(tmp_path):
    results, step, t = run("counterexample", tmp_path), 1000**-0.5, np.arange(1001)
    np.testing.assert_allclose(results["cgd"].history.objective, 1 + step / 2, rtol=0, atol=1e-9)
    np.testing.assert_allclose(results["ef21"].history.objective, 1 + step / 2 + t * step, rtol=0, atol=1e-9)
    assert results["safe_ef"].history.objective[999] == pytest.approx(0.0988, abs=1e-4)


def test_the_record_holds_on_seeds_that_it_was_not_tuned_on(tmp_path):
    (record,) = (point.settings for point in POINTS["w2a_record"] if point.spec.label == "record")
    study = {**record, "problem.data": public_data("libsvm/w2a"), "seed": [101, 102, 103, 104, 105]}
    summary = run(study, tmp_path).summary
    assert set(summary.status) == {"reached"}
    assert (summary.uplink_bytes + summary.downlink_bytes).median() <= 23_000
