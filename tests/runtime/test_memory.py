"""A job that cannot fit is refused before round 0, with the figure and what would lessen it."""

import re

import pytest

from fedsim import InputError
from fedsim.core.machine import cgroup_limits
from tests.methods.reference import plan
from tests.support import command, write_study

CAPPED = ("bash", "-c", 'ulimit -v 3000000; exec "$@"', "capped")
WIDE = {"name": "softmax", "data": "gaussian(rows=2000, features=60000, density=0.0005, classes=20)", "l2": 0.1}


@pytest.mark.parametrize(
    ("study", "need", "advice"),
    [
        ({"problem": WIDE, "workers": 1000, "method": "diana", "step": 0.1}, 19.4, "fewer workers_per_round"),
        ({"problem": {"name": "l1_norm", "size": 10**9}, "method": "safe_ef"}, 40.1, "a smaller model"),
        ({"problem": {"name": "logistic", "data": "rows"}, "workers": 2, "method": "gd"}, 2.1, "fewer features"),
    ],
)
def test_under_a_ulimit(tmp_path, study, need, advice):
    (tmp_path / "rows").write_text(f"1 1:1 {2**28}:1\n-1 2:1\n")
    write_study(tmp_path / "study.toml", study)
    ended = command("run", "study.toml", "--out", "out", "--ranks", 2, prefix=CAPPED, cwd=tmp_path)
    message = " ".join(ended.stderr.split())
    assert ended.returncode == 2
    assert float(re.search(r"at least ([\d.]+) GB", message)[1]) == pytest.approx(need, abs=0.11)
    assert advice in message
    assert not re.search("Traceback|resume", message)
    assert not (tmp_path / "out/runs").exists()


def test_an_allocation_that_fails_all_the_same_gives_one_message(tmp_path):
    (tmp_path / "greedy.py").write_text(
        "import fedsim.methods.gd, numpy\n"
        "class Greedy(fedsim.methods.gd.GD):\n"
        "    def worker_round(self, s, local, server):\n"
        "        numpy.zeros(2**50)\n"
    )
    write_study(tmp_path / "study.toml", {"problem": {"name": "l1_norm"}, "method": "greedy.py:Greedy"})
    ended = command("run", "study.toml", "--out", "out", "--ranks", 2, cwd=tmp_path)
    assert ended.returncode == 2
    assert "out of memory (Unable to allocate 8.00 PiB" in " ".join(ended.stderr.split())
    assert not re.search("Traceback|resume", ended.stderr)


def test_only_the_workers_that_will_be_seen_count():
    study = {"problem": {"name": "l1_norm", "size": 10**6}, "workers": 10**6, "rounds": 5, "step": 0.1}
    plan(**study, method="fedavg", workers_per_round=10).memory.check(1, 1)
    plan(**study, method="ef21", workers_per_round=10).memory.check(1, 1)
    for too_much in ({"method": "fedavg"}, {"method": "ef21", "workers_per_round": 10, "initial_shift": "gradient"}):
        with pytest.raises(InputError, match=r"at least [\d,.]+ GB of memory"):
            plan(**study, **too_much).memory.check(1, 1)
    plan(**study, method="fedavg").memory.check(10**6, 0)


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/job/step\n", {"job/memory.max": "3000\n", "job/step/memory.max": "max\n"}),
        ("5:cpu:/\n4:memory:/job\n", {"memory/job/memory.limit_in_bytes": "3000\n"}),
        ("0::/\n", {"memory.max": "3000\n"}),
    ],
)
def test_a_cgroups_limit_is_found_at_any_level(tmp_path, listing, files):
    texts = {"proc/self/cgroup": listing, **{f"sys/fs/cgroup/{name}": text for name, text in files.items()}}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cgroup_limits(tmp_path)) == [3000]
