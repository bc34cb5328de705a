from dataclasses import dataclass, field

import numpy as np
import pytest

from fedsim.core import packing, state
from fedsim.core.errors import InputError
from fedsim.core.state import PerWorker, Shared


@dataclass
class Inner:
    rows: PerWorker
    steps: int = 0


@dataclass
class Outer:
    x: Shared
    inner: Inner
    memory: dict = field(default_factory=dict)


def test_state_survives_msgpack_with_its_types():
    saved = Outer(np.float32([1, 2]), Inner(np.arange(6).reshape(3, 2), 7), {"late": np.float32(0.1)})
    shared, rows = packing.unpack(packing.pack(state.split(saved, 3)))
    assert list(rows) == ["inner/rows"]
    fresh = Outer(np.zeros(2), Inner(np.zeros((3, 2))))
    state.restore(fresh, shared | rows)
    assert repr(fresh) == repr(saved)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        (Outer(np.zeros(2), Inner(np.zeros(2))), "needs 3 rows"),
        (Outer(np.zeros(2), Inner(np.zeros(3)), {"x": np.zeros(3)}), "PerWorker or Shared"),
        (Outer(np.zeros(2), Inner(np.zeros(3)), {"rng": np.random.default_rng(0)}), "cannot hold"),
    ],
)
def test_state_that_a_checkpoint_would_get_wrong_is_refused(tree, message):
    with pytest.raises(InputError, match=message):
        state.split(tree, 3)
