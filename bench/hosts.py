"""Three hosts on one machine, as network namespaces with no route out, each with a real sshd. It tries launch/hosts
under three MPI libraries, with a line of pass or fail for each check. It needs root, and Debian's openssh-server.

python -m bench.hosts [PATTERN ...]
"""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tomli_w

import fedsim
from bench.hosts_checks import VARIABLES, WHEELS, Checks, output, python_with
from bench.jobs import ROOT
from tests.runtime.jobs import essence

HOSTS = [f"fedsim{os.getpid()}{letter}" for letter in "abc"]
SWITCH = f"fedsim{os.getpid()}switch"
SHAPED_MBIT = {"up": [6, 24], "down": [30, 8]}
"""Of each worker. One is the slower upwards and the other downwards."""

# Each host has its own name, processes and shared memory, and all but the first an empty folder of results.
BOOT = """
hostname "$0"; mount --bind etc-hosts /etc/hosts; mount -t tmpfs none /dev/shm; mount -t tmpfs none /run
[ "$0" = {first} ] || mount -t tmpfs none results
mkdir /run/sshd; /usr/sbin/sshd -D -e -f sshd_config 2>> sshd.log; exit
"""
SERVER = """
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
AuthenticationMethods publickey
StrictModes no
SetEnv {variables}
"""
CLIENT = """
IdentityFile {folder}/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
StrictHostKeyChecking yes
BatchMode yes
ConnectionAttempts 10
"""
# Left alone, a library may see one machine and go round the virtual network.
OVER_TCP = {
    "MPIR_CVAR_NOLOCAL": "1",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "eth0",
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
        ip(f"-n {SWITCH} address add 10.77.0.254/24 dev switch")
        (folder / "hostfile").write_text("\n".join(HOSTS))
        set_up_ssh(folder)
        for host in HOSTS:
            alone = ["ip", "netns", "exec", host, "unshare", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
            machine = stack.enter_context(subprocess.Popen([*alone, "sh", "-ec", BOOT.format(first=HOSTS[0]), host]))
            stack.callback(machine.kill)
        yield


def set_up_ssh(folder):
    """With keys of its own. The hosts' `ssh` is the real one, given this configuration."""
    for key in ("host_key", "user_key"):
        output(f"ssh-keygen -q -t ed25519 -N '' -f {key}")
    Path("known_hosts").write_text("* " + Path("host_key.pub").read_text())
    Path("ssh_config").write_text(CLIENT.format(folder=folder))
    # The last bits of a result depend on which kernels BLAS picks.
    blas = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
    variables = " ".join(f"{name}={value}" for name, value in (VARIABLES | OVER_TCP | blas).items())
    Path("sshd_config").write_text(SERVER.format(folder=folder, variables=variables))
    Path("bin").mkdir()
    Path("bin/ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {folder}/ssh_config "$@"\n')
    Path("bin/ssh").chmod(0o755)


def on_the_first_host(library, arguments):
    folder = Path.cwd()
    variables = f"PATH={folder}/bin:$PATH PYTHON={python_with(library)}"
    line = f"cd {folder} && {variables} {ROOT}/launch/hosts hostfile {arguments}"
    return f"ip netns exec {SWITCH} bin/ssh 10.77.0.1 {shlex.quote(line)}"


def sent_by_interfaces():
    return sum(json.loads(ip(f"-n {host} -j -s link show eth0"))[0]["stats64"]["tx"]["bytes"] for host in HOSTS)


def run_on_hosts(library, out, rounds):
    """The results, and the bytes that the hosts' interfaces sent."""
    before, logins = sent_by_interfaces(), Path("sshd.log").read_text().count("Accepted publickey")
    output(on_the_first_host(library, f"large.toml --out {out} --set 'rounds={rounds}'"))
    assert Path("sshd.log").read_text().count("Accepted publickey") >= logins + 3, "it did not go through sshd"
    return fedsim.load(out), sent_by_interfaces() - before


def shape_the_workers_links():
    bucket = "root tbf rate {}mbit burst 3000 latency 1s"
    for worker, host in enumerate(HOSTS[1:]):
        ip(f"netns exec {host} tc qdisc add dev eth0 {bucket.format(SHAPED_MBIT['up'][worker])}")
        ip(f"netns exec {SWITCH} tc qdisc add dev port{worker + 2} {bucket.format(SHAPED_MBIT['down'][worker])}")


def write_large_study():
    """Its data lies where only the first host sees it."""
    rng = np.random.default_rng(0)
    rows = (
        f"{row % 2} " + " ".join(f"{column}:1" for column in np.sort(rng.choice(50_000, 20, replace=False)) + 1)
        for row in range(200)
    )
    Path("results/rows").write_text("\n".join(rows))
    runs = [{"method": "gd"}, {"method": "safe_ef", "uplink": "top_k(ratio=0.1)", "downlink": "top_k(ratio=0.1)"}]
    problem = {"name": "logistic", "data": "results/rows", "l2": 0.01}
    settings = {"workers": 2, "rounds": 100, "evaluate_every": 100, "step": 1.0, "problem": problem, "run": runs}
    Path("large.toml").write_text(tomli_w.dumps(settings))


def the_ledger_is_on_the_wire(library, out):
    results, on_the_wire = run_on_hosts(library, out, 100)
    assert essence(out) == essence("results/large"), "three hosts do not give the results of one"
    booked = results.ledger["mpi_bytes"]
    figures = f"the interfaces sent {on_the_wire:,} B for the ledger's {booked:,}"
    assert booked <= on_the_wire <= 1.1 * booked, figures
    return figures


def time_on_slow_links(out):
    """The hosts run the study with no network of its own. One machine then simulates it."""
    shape_the_workers_links()
    shaped, _ = run_on_hosts("MPICH", out, [5, 30])
    rates = " ".join(f"--set 'network.{way}=per_worker({mbit})'" for way, mbit in SHAPED_MBIT.items())
    output(f"{sys.executable} -m fedsim run large.toml --ranks 2 --out simulated --set 'rounds=[5, 30]' {rates}")

    def rounds_5_to_30(results, method, column):
        # The difference leaves out the evaluations, which take no simulated time.
        short, long = (results[f"{method},rounds={rounds}"].record["last"][column] for rounds in (5, 30))
        return long - short

    times = {
        method: (
            rounds_5_to_30(fedsim.load("simulated"), method, "simulated_seconds"),
            rounds_5_to_30(shaped, method, "seconds"),
        )
        for method in ("gd", "safe_ef")
    }
    figures = "; ".join(f"{method}: clock {clock:.2f} s, took {took:.2f} s" for method, (clock, took) in times.items())
    assert all(abs(clock - took) <= 0.1 * took for clock, took in times.values()), figures
    return figures


def main():
    with TemporaryDirectory() as name, chdir(name):
        checks = Checks(sys.argv[1:])
        write_large_study()
        output(f"{sys.executable} -m fedsim run large.toml --ranks 2")
        with network(Path(name)):
            for library in WHEELS:
                line = partial(on_the_first_host, library)
                checks.check(f"{library}: launch/hosts through sshd", checks.quickstart_and_resume, line)
                checks.check(f"{library}: bytes on the wire", the_ledger_is_on_the_wire, library, checks.new_folder())
            checks.check("MPICH: the clock on unequal links", time_on_slow_links, checks.new_folder())
    checks.end()


if __name__ == "__main__":
    main()
