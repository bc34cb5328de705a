"""ledger.json, against a count made outside fedsim and against the runs' own columns."""

import pytest

import fedsim
from tests.runtime.jobs import essence, finish, ledger, make_study

RUNS = [
    {"label": "diana", "method": "diana", "uplink": "rand_k(k=5)"},
    {"label": "rand_diana", "method": "rand_diana", "uplink": "rand_k(k=5)"},
    {
        "label": "safe_ef",
        "method": "safe_ef",
        "uplink": "top_k(k=3)",
        "downlink": "top_k(k=4)",
        "problem": {"name": "neyman_pearson", "budget": 0.5},
    },
    {"label": "sampled", "method": "ef21", "uplink": "top_k(k=3)", "downlink": "rand_k(k=2)", "workers_per_round": 1},
    # Its messages are too long for the inbox.
    {"label": "wide", "method": "gd", "uplink": "float64", "problem": {"data": "wide"}},
]


def monitored(study, out, scratch, *flags, ranks):
    """Run under Open MPI, and return its own count of the bytes that users' code sent."""
    scratch.mkdir()
    switches = {"enable": 2, "enable_output": 3, "filename": scratch / "sent"}
    variables = {f"OMPI_MCA_pml_monitoring_{name}": value for name, value in switches.items()}
    finish(study, out, *flags, library="openmpi", ranks=ranks, **variables)
    files = list(scratch.glob("sent*"))
    assert len(files) == ranks
    lines = (line.split() for file in files for line in file.read_text().splitlines())
    return sum(int(words[3]) for words in lines if words[:1] == ["E"])


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """A rank a worker, and then the runs extended side by side. For each: Open MPI's count, ledger, summary."""
    folder = tmp_path_factory.mktemp("monitored")
    study = make_study(folder, workers=2, run=RUNS)
    (folder / "wide").write_text("1 1:1 40000:1\n-1 2:1\n1 3:1\n-1 1:2\n")
    found = []
    for rounds, ranks in ((20, 3), (30, 7)):
        count = monitored(study, folder / "out", folder / str(ranks), "--set", f"rounds={rounds}", ranks=ranks)
        found.append((count, ledger(folder / "out"), fedsim.load(folder / "out").summary))
    return folder, found


def test_the_ledger_is_open_mpis_own_count(launches):
    for count, booked, _ in launches[1]:
        assert booked["mpi_bytes"] == sum(booked["by_purpose"].values()) == count
        assert [purpose for purpose, size in booked["by_purpose"].items() if not size] == ["discarded"]


@pytest.mark.parametrize("direction", ["uplink", "downlink"])
def test_the_ledger_is_the_runs_growth(launches, direction):
    before = 0
    for _, booked, summary in launches[1]:
        assert booked["by_purpose"][direction] == summary[f"{direction}_bytes"].sum() - before
        before = summary[f"{direction}_bytes"].sum()


def test_library_layout_and_extending_change_nothing(launches):
    folder, _ = launches
    finish(folder / "study.toml", folder / "plain", "--set", "rounds=30", joined=True, ranks=2)
    assert essence(folder / "plain") == essence(folder / "out")
    by_purpose, summary = ledger(folder / "plain")["by_purpose"], fedsim.load(folder / "plain").summary
    assert by_purpose["uplink"] == summary["uplink_bytes"].sum()
    # Each worker is charged a broadcast, which their one rank is sent once.
    sampled = summary["label"] == "sampled"
    # Of sampled workers' catching up, their rank needs one update a round.
    assert 2 * (by_purpose["downlink"] - 30 * (2 + 4 * 2)) == summary["downlink_bytes"][~sampled].sum()
