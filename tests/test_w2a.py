"""The main job on real data, where a copy is at hand."""

from tests.support import public_data, run


def test_diana_and_rand_diana_reach_float64_accuracy_with_float32_on_the_wire(tmp_path):
    study = {
        "workers": 10,
        "rounds": 20_000,
        "stop": {"distance": 1e-20},
        "problem": {"name": "logistic", "data": public_data("libsvm/w2a"), "l2": 0.0064},
        "uplink": "rand_k(k=30)",
        "step": "theory",
        "method": ["diana", "rand_diana"],
    }
    diana, rand_diana = run(study, tmp_path).summary.itertuples()
    assert diana.status == rand_diana.status == "reached"
    sparse, dense = 4 * 30 + 2, 4 * 300 + 3
    assert diana.uplink_bytes == 10 * diana.round * sparse
    refreshes, rest = divmod(rand_diana.uplink_bytes - 10 * rand_diana.round * sparse, dense - sparse)
    assert rest == 0
    assert 0.09 < refreshes / (10 * rand_diana.round) < 0.11
