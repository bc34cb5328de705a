"""Three hosts on one machine, as network namespaces with no route out, through launch/hosts. It needs root.

python -m bench.hosts      (.venv-openmpi/bin/python for Open MPI)
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fedsim
from bench.jobs import ROOT, require, write_study
from fedsim.results.time_model import Link
from tests.runtime.jobs import essence

HOSTS = [f"fedsim{os.getpid()}{letter}" for letter in "abc"]
SWITCH = f"fedsim{os.getpid()}switch"
SHAPED_MBIT = 20

# In place of ssh. Each host has its own name and shared memory, and all but the first an empty folder of files.
ENTER = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec "$host" unshare --uts --ipc sh -ec '
  hostname "$0"; mount --bind {folder}/etc-hosts /etc/hosts; mount -t tmpfs none /dev/shm
  [ "$0" = {first} ] || mount -t tmpfs none {folder}/files
  cd {folder}; eval "$*"' "$host" "$@"
"""
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
# Left alone, MPICH sees one machine and goes round the virtual network.
OVER_TCP = {
    "MPIR_CVAR_NOLOCAL": "1",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "eth0",
    "PRTE_MCA_hwloc_default_binding_policy": "none",  # or each host would bind its rank to the same core
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
}


def ip(line):
    return subprocess.check_output(["ip", *line.split()], text=True)


@contextmanager
def network(folder):
    with ExitStack() as stack:
        for name in (SWITCH, *HOSTS):
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {SWITCH} link add switch up type bridge")
        for number, host in enumerate(HOSTS, 1):
            ip(f"-n {SWITCH} link add port{number} up master switch type veth peer name eth0 netns {host}")
            for line in (f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
                ip(f"-n {host} {line}")
        names = (f"10.77.0.{number} {host}\n" for number, host in enumerate(HOSTS, 1))
        (folder / "etc-hosts").write_text("127.0.0.1 localhost\n" + "".join(names))
        (folder / "enter").write_text(ENTER.format(folder=folder, first=HOSTS[0]))
        (folder / "enter").chmod(0o755)
        (folder / "hostfile").write_text("\n".join(HOSTS))
        yield


def sent_by_interfaces():
    return sum(json.loads(ip(f"-n {host} -j -s link show eth0"))[0]["stats64"]["tx"]["bytes"] for host in HOSTS)


def run_on_hosts(folder, out, rounds):
    """The results, and the bytes that the hosts' interfaces sent."""
    enter = str(folder / "enter")
    ssh = {"HYDRA_LAUNCHER": "ssh", "HYDRA_LAUNCHER_EXEC": enter, "PRTE_MCA_plm_ssh_agent": enter}
    variables = os.environ | AS_ROOT | OVER_TCP | ssh | {"PYTHON": sys.executable, "MPIEXEC_TIMEOUT": "600"}
    line = f"{ROOT}/launch/hosts hostfile study.toml --out files/{out} --set 'rounds={rounds}'"
    before = sent_by_interfaces()
    subprocess.run(
        [enter, HOSTS[0], line], env=variables, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    return fedsim.load(folder / "files" / out), sent_by_interfaces() - before


def shape_the_workers_links():
    bucket = f"root tbf rate {SHAPED_MBIT}mbit burst 3000 latency 1s"
    for number, host in list(enumerate(HOSTS, 1))[1:]:
        ip(f"netns exec {host} tc qdisc add dev eth0 {bucket}")
        ip(f"netns exec {SWITCH} tc qdisc add dev port{number} {bucket}")


def main():
    with TemporaryDirectory() as name, network(folder := Path(name)):
        (folder / "files").mkdir()
        rng = np.random.default_rng(0)
        rows = (
            f"{row % 2} " + " ".join(f"{column}:1" for column in np.sort(rng.choice(50_000, 20, replace=False)) + 1)
            for row in range(200)
        )
        (folder / "files/rows").write_text("\n".join(rows))
        runs = [{"method": "gd"}, {"method": "safe_ef", "uplink": "top_k(ratio=0.1)", "downlink": "top_k(ratio=0.1)"}]
        problem = {"name": "logistic", "data": "files/rows", "l2": 0.01}
        settings = {"workers": 2, "rounds": 100, "evaluate_every": 100, "step": 1.0, "problem": problem, "run": runs}
        one_host = fedsim.run(write_study(folder, settings), folder / "one", ranks=2)

        results, on_the_wire = run_on_hosts(folder, "three", 100)
        require(essence(results.folder) == essence(one_host.folder), "three hosts give the results of one")
        booked = results.ledger["mpi_bytes"]
        require(
            booked <= on_the_wire <= 1.1 * booked, f"the interfaces sent {on_the_wire:,} B for the ledger's {booked:,}"
        )

        shape_the_workers_links()
        link = Link.create(f"link(up={SHAPED_MBIT}, down={SHAPED_MBIT}, latency=0)")
        # The difference between two lengths leaves out the last evaluation, which the model does not charge.
        shaped, _ = run_on_hosts(folder, "shaped", [5, 30])
        for method in ("gd", "safe_ef"):
            short, long = (shaped[f"{method},rounds={rounds}"].record["last"] for rounds in (5, 30))
            modelled, measured = link.seconds(long, 2) - link.seconds(short, 2), long["seconds"] - short["seconds"]
            print(f"25 rounds of {method} at {SHAPED_MBIT} Mbit/s: modelled {modelled:.2f} s, took {measured:.2f} s")


if __name__ == "__main__":
    main()
