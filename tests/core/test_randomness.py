from itertools import product

import numpy as np

from fedsim.core.randomness import Draws, Purpose


def test_every_path_of_children_has_a_stream_of_its_own():
    paths = [path for depth in range(4) for path in product([0, 1, 6, 7, 8, 63, 64, 1000], repeat=depth)]
    keys = set()
    for path in paths:
        draws = Draws(0, Purpose.UPLINK, 0, 0, np.arange(1))
        for number in path:
            draws = draws.child(number)
        keys.add(int(draws.keys()[0]))
    assert len(keys) == len(paths)
