import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.core.errors import InputError
from fedsim.data.loading import load
from fedsim.data.options import DataOptions
from fedsim.data.partitions import Partition

ALPHAS = (5e-324, 1e-3, 0.3, 100, 1e308)


def deal(text, targets, workers, seed=0):
    owners = Partition.create(text).owners(np.asarray(targets), workers, np.random.default_rng(seed))
    return [np.flatnonzero(owners == worker) for worker in range(workers)]


@pytest.mark.parametrize("text", [*Partition.names, *(f"dirichlet(alpha={alpha})" for alpha in ALPHAS)])
@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.integers(1, 40), st.sampled_from([int, float]))
def test_every_row_is_dealt_once_and_no_worker_is_empty(text, labels, workers, kind):
    workers = min(workers, len(labels))
    shards = deal(text, np.array(labels, kind), workers)
    assert len(shards) == workers
    assert all(len(shard) for shard in shards)
    assert sorted(np.concatenate(shards)) == list(range(len(labels)))


def test_contiguous_and_by_label():
    assert [list(shard) for shard in deal("contiguous", [1, 0, 1, 0, 0], 2)] == [[0, 1, 2], [3, 4]]
    assert [list(shard) for shard in deal("by_label", [1, 0, 1, 0, 0], 2)] == [[1, 3, 4], [0, 2]]


@pytest.mark.parametrize("alpha", [0.1, 1, 10])
def test_dirichlet_shares_have_the_distributions_variance(alpha):
    labels, workers = np.repeat(np.arange(400), 500), 5
    shares = np.array(
        [np.bincount(labels[rows], minlength=400) for rows in deal(f"dirichlet(alpha={alpha})", labels, 5)]
    )
    assert (shares / 500).var() == pytest.approx((workers - 1) / workers**2 / (workers * alpha + 1), rel=0.12)


def test_dirichlet_skews_a_regression_by_its_targets():
    targets = np.random.default_rng(0).normal(size=5000)
    assert np.ptp([targets[rows].mean() for rows in deal("dirichlet(alpha=0.05)", targets, 5)]) > 1


@pytest.mark.parametrize(("rows", "workers"), [(10, 3), (7, 7), (2, 5), (1000, 64)])
def test_iid_cuts_a_shuffle_as_numpy_does(rows, workers):
    shards = np.array_split(np.random.default_rng(0).permutation(rows), workers)
    assert [list(shard) for shard in deal("iid", np.zeros(rows), workers)] == [sorted(shard) for shard in shards]


def test_more_workers_than_rows():
    with pytest.raises(InputError, match="151 workers are more than the 150 rows"):
        load(DataOptions(data="iris"), 151, 0, "classes")
