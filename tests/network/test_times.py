"""The clock of real runs, against times worked out by hand and against an independent simulation."""

from fractions import Fraction

import numpy as np
import pytest

from fedsim.network.link import Link
from tests.methods.reference import Logistic
from tests.network import reference
from tests.support import run

# Three workers with 20 rows each. A dense message is 12 × 4 + 2 = 50 B, so it takes 1 s at 0.0004 Mbit/s.
SLOW = 0.0004
UNEQUAL = {
    "up": f"per_worker([{SLOW}, {SLOW / 2}, {SLOW / 8}])",  # 1, 2 and 8 s
    "down": 2 * SLOW,  # 0.5 s
    "latency": 100,
    "compute": "per_worker([250_000, 50_000, 0])",  # 5, 1 and 0 s
}
BY_HAND = {
    # Worker 2 sets the pace: 8 + 0.1 up, 0.5 + 0.1 down.
    "all": ({}, [8.7, 17.4, 26.1]),
    # Worker 0 needs 5 + 1 + 0.1. Its model comes as the next round begins.
    "first two": ({"wait_for": 2}, [6.1, 12.8, 19.5]),
    "deadline": ({"deadline": 4}, [4, 8, 12]),
    "generous deadline": ({"deadline": 100}, [8.1, 16.8, 25.5]),
    "whichever is first": ({"deadline": 6.5, "wait_for": 2}, [6.1, 12.6, 19.1]),
    # 50 B/s in all. Worker 2 takes its 6.25 B/s, and the others 21.875 B/s each: it alone is not held up.
    "shared, one slow": ({"network": {"server": SLOW, "compute": 0}}, [8.1 + 3.1, 22.4, 33.6]),
    # Each gets a third of 10 B/s, both ways.
    "shared, all held up": ({"network": {"server": SLOW / 5, "compute": 0}}, [30.2, 60.4, 90.6]),
    # A float64 number of 9 B goes up and a flag comes down before the vectors: worker 2 needs 1.44 s for it.
    "constrained": (
        {"method": "safe_ef", "optimizer": "sgd", "problem": {"radius": 9}, "network": {"compute": 0}},
        [1.54 + 0.11 + 8.7, 20.7, 31.05],
    ),
    # Worker 1 arrives at 3.1 s and every 3.7 s, worker 0 at 6.1 s, and worker 2 at 8.1 s.
    "one by one": ({"method": "ringmaster", "staleness_limit": 99}, [3.1, 6.1, 6.8]),
    # Steps 2 and 3 are worker 1's again, since the others' gradients are a step old or more.
    "only the fresh": ({"method": "ringmaster", "staleness_limit": 1}, [3.1, 6.8, 10.5]),
    # Worker 1 waits for the step at 6.1 s, and is back at 9.8 s; worker 0 at 12.8 s; worker 1 at 13.5 s.
    "in pairs": ({"method": "fedbuff", "buffer": 2, "local_steps": 1}, [6.1, 9.8, 13.5]),
    # Worker 1 begins again at 3.1 s with no download, so that its gradient at 6.2 s is stale. Then 9.9 s and 12.8 s.
    "two fresh ones": ({"method": "rennala", "buffer": 2}, [6.1, 12.8]),
}
EQUAL = {
    "gd": {"method": "gd"},
    "diana": {"method": "diana", "uplink": "rand_k(k=3)", "downlink": "rand_k(k=5)"},
    "scaffold": {"method": "scaffold"},
    "sampled": {"method": "fedavg", "workers_per_round": 2},
    "with a start": {"method": "ef21", "uplink": "rand_k(k=3)", "initial_shift": "gradient"},
}
LINKS = ("data_centre", "mobile(compute=7)", "link(up=2, down=3, latency=1, server=3.5, compute=2)")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    problem = {"name": "logistic", "data": "gaussian(rows=60, features=12)", "l2": 0.1}
    runs = [
        {"label": label, "method": "gd", "rounds": len(times), **own, "network": UNEQUAL | own.get("network", {})}
        for label, (own, times) in BY_HAND.items()
    ]
    runs += [{"label": f"{name} {link}", "network": link, **own} for name, own in EQUAL.items() for link in LINKS]
    runs += [{"label": f"{name} untimed", **own} for name, own in EQUAL.items()]
    runs += [{"label": "budget", "method": "gd", "network": UNEQUAL, "stop": {"seconds": 20_000}}]
    runs += [{"label": "jitter", "method": "gd", "workers": 1, "rounds": 400, "network": {"compute": 1, "jitter": 0.5}}]
    runs = [own if own["label"] == "budget" else {"rounds": 6, "evaluate_every": 1, **own} for own in runs]
    return run({"workers": 3, "problem": problem, "run": runs}, tmp_path_factory.mktemp("times"), ranks=3)


@pytest.mark.parametrize("label", BY_HAND)
def test_by_hand(results, label):
    assert list(results[label].history.simulated_seconds) == pytest.approx([0, *BY_HAND[label][1]], rel=1e-12)


def test_where_the_time_went(results):
    record = results["all"].record
    round = {"down": 0.6, "compute": 2, "up": 11 / 3 + 0.1, "waiting": 8 - 2 - 11 / 3}
    assert record["seconds_by_activity"] == pytest.approx({key: 3 * value for key, value in round.items()})
    ((worker, seconds, rate),) = ((each["worker"], each["seconds"], each["up"]) for each in record["pacers"])
    assert (worker, seconds, rate) == pytest.approx((2, 25.5, SLOW / 8))
    # In a round of 4 s, worker 0 computes to the end, worker 1 takes 1 + 2.1 s, and worker 2 uploads to the end.
    cut = {"down": 2 * 0.6, "compute": (4 + 2 * 3.4 + 3) / 3, "up": (3 * 2.1 + 4 + 2 * 3.4) / 3, "waiting": 1.5 / 3}
    assert results["deadline"].record["seconds_by_activity"] == pytest.approx(cut)
    assert results["deadline"].record["pacers"] == []


def test_late_messages_and_their_receipts_are_charged(results):
    record = results["deadline"].record
    assert record["bytes_by_channel"]["uplink"] == {"uplink": 3 * 50, "unused": 6 * 50}
    assert record["bytes_by_channel"]["downlink"] == {"downlink": 6 * 50, "receipts": 6}
    assert (record["last"]["late_workers"], record["last"]["dropped_workers"]) == (6, 0)


@pytest.mark.parametrize("name", EQUAL)
@pytest.mark.parametrize("link", LINKS)
def test_a_reports_link_is_the_clock_with_equal_workers(results, name, link):
    timed, untimed = results[f"{name} {link}"], results[f"{name} untimed"]
    modelled = Link.create(link).seconds(untimed.history, 3)
    np.testing.assert_allclose(timed.history.simulated_seconds, modelled, rtol=1e-9)
    assert timed.x.tobytes() == untimed.x.tobytes()
    assert timed.history.drop(columns=["seconds", "simulated_seconds"]).equals(untimed.history.drop(columns="seconds"))


def test_a_budget_of_seconds_outlasts_the_default_rounds_and_its_last_round_is_recorded(results):
    budget = results["budget"]
    assert list(budget.history["round"][-2:]) == [20_000 // 8.7, 20_000 // 8.7 + 1]
    assert (budget.status, budget.record["cut_short"]) == ("finished", False)


def test_jitter_is_a_lognormal_factor(results):
    factors = np.log(np.diff(results["jitter"].history.simulated_seconds) / 60e-6)
    assert (factors.mean(), factors.std()) == pytest.approx((0, 0.5), abs=0.07)


def random_network(seed, n):
    rng = np.random.default_rng(seed)
    scales = {"up": 0.1, "down": 0.3, "latency": 3, "compute": 200}
    network = {key: (scale * rng.lognormal(0, 1, n)).round(4).tolist() for key, scale in scales.items()}
    return network | ({"server": [0.1, 0.4][seed % 3 - 1]} if seed % 3 else {})


STEP, ROUNDS, SIZE, ROWS, SEEDS = 0.25, 25, 12 * 8 + 2, 10, range(6)
RENNALA_ROUNDS = 6
"""Each has many trips. Those on a full link are chaotic: after 14 rounds, rounding shows in the ninth digit."""
RANDOM = {
    "wait_for": {"method": "gd", "wait_for": 4},
    "deadline": {"method": "gd", "deadline": 1 / 32},
    "everyone": {"method": "gd", "wait_for": 6},
    "sizes": {"method": "dcgd", "uplink": f"per_worker([{', '.join(f'rand_k(k={k})' for k in range(1, 7))}])"},
    "fedbuff": {"method": "fedbuff", "buffer": 3, "local_steps": 2, "server_step": 1},
    "rennala": {"method": "rennala", "buffer": 4, "rounds": RENNALA_ROUNDS},
    "ringmaster": {"method": "ringmaster", "staleness_limit": 5},
}


@pytest.fixture(scope="module")
def random_runs(tmp_path_factory):
    f = Logistic(folder := tmp_path_factory.mktemp("random"), n=6)
    runs = []
    for seed in SEEDS:
        table = random_network(seed, f.n)
        network = {key: value if key == "server" else f"per_worker({value})" for key, value in table.items()}
        runs += [{"label": f"{name} {seed}", "network": network, **own} for name, own in RANDOM.items()]
    shared = {"uplink": "float64", "downlink": "float64", "step": STEP, "rounds": ROUNDS, "evaluate_every": 1}
    return f, run({"workers": f.n, "problem": f.study, **shared, "run": runs}, folder / "out", ranks=3)


def simulate(name, f, world):
    def gradient(x, i):
        return STEP * f.gradients(x)[i]

    def two_steps(x, i):
        return gradient(x, i) + gradient(x - gradient(x, i), i)

    if name == "fedbuff":
        return reference.asynchronous(world, f, 2 * ROWS, SIZE, ROUNDS, 3, two_steps)
    if name in ("rennala", "ringmaster"):
        rounds, count, limit = (RENNALA_ROUNDS, 4, 1) if name == "rennala" else (ROUNDS, 1, 5)
        return reference.asynchronous(world, f, ROWS, SIZE, rounds, count, gradient, limit, anew=True)
    cut = {"deadline": Fraction(1, 32)} if name == "deadline" else {"wait_for": RANDOM[name]["wait_for"]}
    return reference.synchronous(world, f, ROWS, [SIZE] * f.n, SIZE, ROUNDS, STEP, **cut)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", sorted(RANDOM.keys() - {"sizes"}))
def test_an_independent_simulation_has_the_same_times_and_iterates(random_runs, name, seed):
    f, results = random_runs
    times, iterates, notes = zip(*simulate(name, f, reference.World(**random_network(seed, f.n))), strict=True)
    got = results[f"{name} {seed}"]
    np.testing.assert_allclose(got.history.simulated_seconds[1:], times, rtol=1e-9)
    np.testing.assert_allclose(got.x, iterates[-1], rtol=1e-9)
    if "staleness" in got.history:
        last = got.record["last"]
        assert (last["staleness"], last["max_staleness"]) == pytest.approx((np.mean(notes[-1]), max(notes[-1])))
    else:
        assert got.record["last"]["late_workers"] == sum(f.n - len(used) for used in notes)


@pytest.mark.parametrize("seed", SEEDS)
def test_it_agrees_on_full_rounds_with_messages_of_unequal_lengths(random_runs, seed):
    f, results = random_runs
    got, world = results[f"sizes {seed}"], reference.World(**random_network(seed, f.n))
    ups = [total // ROUNDS for total in got.record["bytes_by_worker"]["uplink"]]
    list(reference.synchronous(world, f, ROWS, ups, SIZE, ROUNDS, STEP))
    for i in range(f.n):
        world.start(i, SIZE, 0, 0)
    while world.jobs:
        world.next_done()
    assert len(set(ups)) == f.n
    assert got.record["last"]["simulated_seconds"] == pytest.approx(float(world.now), rel=1e-9)
