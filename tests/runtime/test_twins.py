"""A checkpoint holds no large vector twice."""

import numpy as np
import pytest

from fedsim.runtime.run.checkpoints import CheckpointFile
from tests.support import run


def test_near_copies_come_back_bit_for_bit(tmp_path):
    x, other = np.random.default_rng(0).normal(size=(2, 100_000)).astype(np.float32)
    x[:2] = 0, np.nan
    w = x.copy()
    w[[0, 70_000]] = -0.0, 5
    values = [{"round": 1, "server": {"x": x, "w": w, "m": other, "steps": 3}}, {"shared": {"x": x, "m": other}}]
    file = CheckpointFile(tmp_path / "checkpoint.msgpack")
    file.save(values[0], values[1:])
    assert file.path.stat().st_size < 2.01 * x.nbytes
    head, block = file.load()
    for stored, given in ((head["server"], values[0]["server"]), (block["shared"], values[1]["shared"])):
        assert {key: np.array(own).tobytes() for key, own in stored.items()} == {
            key: np.array(own).tobytes() for key, own in given.items()
        }
    assert not np.shares_memory(head["server"]["x"], block["shared"]["x"])


def test_a_networks_checkpoint_holds_the_model_once_and_resumes(tmp_path):
    runs = [{"label": "whole", "rounds": 4}, {"label": "resumed", "rounds": 2}]
    study = {"problem": {"name": "mlp", "data": "digits"}, "workers": 2, "method": "fedavg", "run": runs}
    study |= {"uplink": "top_k(ratio=0.01)", "error_feedback": True, "evaluate_every": 2}
    run(study, tmp_path)
    runs[1]["rounds"] = 4
    whole, resumed = run(study, tmp_path, ranks=3).values()
    assert np.array_equal(whole.x, resumed.x)
    assert (whole.folder / "checkpoint.msgpack").stat().st_size / whole.x.nbytes == pytest.approx(1 + 2, abs=0.2)
