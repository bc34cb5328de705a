"""A one-node Slurm for bench.hosts_launchers, and the ways to start fedsim in it."""

import os
import sys
import sysconfig
import time
from pathlib import Path

from bench.hosts_checks import SECONDS, has_resumed, is_the_quickstart, output, python_with, shell
from bench.jobs import ROOT

CONFIGURATION = """
ClusterName=bench
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=20
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
TmpFS={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MinJobAge=86400
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
NodeName=node CPUs=32
PartitionName=all Nodes=node Default=YES State=UP
"""
INTERFACES = {"MPICH": "pmi2", "Open MPI": "pmix", "Intel MPI": "pmi2"}
CLIENTS = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")


def wait_for(condition):
    give_up = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < give_up, "Slurm never got that far"
        time.sleep(0.5)


def start_cluster(folder):
    Path("slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    Path("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
    files = " ".join(f"--{kind}-file {folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
    output("mkdir state spool && mungekey --keyfile munge.key")
    output(f"munged --force --socket {folder}/munge.socket {files} >/dev/null 2>&1")
    output("(slurmctld -D & slurmd -D &) >daemons.log 2>&1")
    wait_for(lambda: "idle" in shell("sinfo").stdout)


class Batch:
    """Two jobs of launch/slurm: the quickstart, and one that meets its time limit."""

    def __init__(self, checks, library):
        self.name = f"{library}: sbatch launch/slurm, through a time limit"
        self.first, self.second = checks.new_folder(), checks.new_folder()
        sbatch = f"PYTHON={python_with(library)} STOP='by the time limit' sbatch --parsable -n 3 -o job%j.log"
        if checks.wanted(self.name):
            # Slurm may signal a minute early, and the run must have begun by then.
            self.jobs = [
                output(f"{sbatch} {ROOT}/launch/slurm quickstart --out {self.first}").strip(),
                output(
                    f"{sbatch} -t 5 --signal=USR1@200 {ROOT}/launch/slurm study.toml --out {self.second} --overwrite"
                ).strip(),
            ]

    def verify(self):
        for job in self.jobs:
            wait_for(lambda job=job: job not in output("squeue --noheader --format %A").split())
            state = output(f"scontrol show job {job}")
            assert "JobState=COMPLETED" in state, state + Path(f"job{job}.log").read_text()
        assert "Restarts=0" not in state, "it was never requeued:\n" + Path(f"job{job}.log").read_text()
        is_the_quickstart(self.first)
        has_resumed(self.second)


def in_a_shell(interface, line):
    """As if typed. Only task 0 has a terminal, so only its bash reads the file."""
    Path("typed").write_text(f"{line}\nexit\n")
    return f"script -qec 'srun --ntasks=8 --mpi={interface} --pty bash --rcfile typed' /dev/null"


def refused_with_the_remedy():
    said = shell(f"srun -n 3 --mpi=none {sys.executable} -m fedsim doctor").stdout
    assert said.count("give --mpi=pmi2") == 1, said


def steps_and_shells(checks):
    def check(library, name, line, shell_with=None):
        def whole(arguments):
            typed = line.format(f"{python_with(library)} -m fedsim run {arguments}")
            return in_a_shell(shell_with, typed) if shell_with else typed

        checks.check(f"{library}: {name}", checks.quickstart_and_resume, whole)

    for library, interface in INTERFACES.items():
        check(library, f"srun --mpi={interface}", f"srun -n 3 -K --mpi={interface} {{}}")
        check(library, "in a shell of srun --pty, fedsim starts the ranks", "{} --ranks 3", interface)
    client = f"I_MPI_PMI_LIBRARY={CLIENTS}/libpmi.so.0"
    check("Intel MPI", "srun with Slurm's libpmi", f"{client} srun -n 3 -K --mpi=none {{}}")
    check("MPICH", "in a shell of srun --pty, srun --overlap", "srun --overlap -n 3 --mpi=pmi2 {}", "pmi2")
    batch = "sbatch --wait -n 3 -o log --wrap '{} --ranks 3'; status=$?; cat log; exit $status"
    check("MPICH", "in a batch script, fedsim starts the ranks", batch)
    checks.check("MPICH: srun --mpi=none is refused with the remedy", refused_with_the_remedy)
