"""launch/slurm on a one-node Slurm of its own, through a time limit and a requeue. It needs root, and Debian's
slurmctld, slurmd, slurm-client and munge. The cluster lives in namespaces with no route out, and ends with them.

python -m bench.hosts_slurm
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import fedsim
from bench.jobs import COMMAND, ROOT, require, write_study
from tests.runtime.jobs import essence

CONFIGURATION = """
ClusterName=bench
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=20
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=node CPUs=4
PartitionName=all Nodes=node Default=YES State=UP
"""
# Slow until it has been requeued, without using the processor.
PLUGIN = """
import os, time
from dataclasses import dataclass
from fedsim.methods.base import Method

@dataclass(frozen=True, kw_only=True)
class Slow(Method.find("diana")):
    def server_round(self, s, workers):
        if "SLURM_JOB_ID" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
            time.sleep(0.2)
        super().server_round(s, workers)
"""


def shell(line):
    return subprocess.check_output(line, shell=True, text=True, timeout=300)


def wait_for(condition):
    for _ in range(400):
        if condition():
            return
        time.sleep(1)
    sys.exit("Slurm never got that far")


def start_cluster(folder):
    Path("hosts").write_text("127.0.0.1 localhost\n10.77.1.1 node\n")
    Path("slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    Path("cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
    shell("hostname node && mount --bind hosts /etc/hosts && mkdir state spool && ip link set lo up")
    shell("ip link add eth0 up type bridge && ip address add 10.77.1.1/24 dev eth0")
    shell("mungekey --keyfile munge.key")
    files = " ".join(f"--{kind}-file {folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed"))
    shell(f"munged --force --socket {folder}/munge.socket {files} 2>/dev/null")
    shell("(slurmctld -D & slurmd -D &) >daemons.log 2>&1")
    wait_for(lambda: "idle" in shell("sinfo || true"))


def inside(folder):
    os.chdir(folder)
    start_cluster(folder)
    Path("slow.py").write_text(PLUGIN)
    problem = {"name": "logistic", "data": "breast_cancer", "standardize": True, "l2": 0.01}
    write_study(folder, {"rounds": 2000, "method": "slow.py:Slow", "uplink": "rand_k(k=6)", "problem": problem})
    fedsim.run("study.toml", "unbroken", ranks=2)

    os.environ["PYTHON"] = sys.executable
    job = shell(
        f"sbatch --parsable -n 3 -t 2 --signal=USR1@30 -o job.log {ROOT}/launch/slurm study.toml --out out --overwrite"
    )
    wait_for(lambda: "Restarts=1" in shell(f"scontrol show job {job}"))
    shell(f"scontrol update TimeLimit=30 JobId={job}")
    wait_for(lambda: not shell("squeue --noheader"))
    print(Path("job.log").read_text())
    state = shell(f"scontrol show job {job}")
    require("Restarts=1" in state and "JobState=COMPLETED" in state, "the job was requeued once, and completed")
    require(essence("out") == essence("unbroken"), "its results are the unbroken run's")
    results = fedsim.load("out")
    require(results.ledger["by_purpose"]["uplink"] < results.summary["uplink_bytes"].sum(), "it resumed, not restarted")

    fedsim_command = " ".join(COMMAND)
    print(shell(f"srun -n 3 --mpi=pmi2 {fedsim_command} doctor"))
    require("works" in shell(f"srun -n 1 {fedsim_command} doctor"), "a step of one task starts its own ranks")
    refused = shell(f"srun -n 3 --mpi=none {fedsim_command} doctor 2>&1 || true")
    require(refused.count("give --mpi=pmi2") == 1, "without --mpi, srun is refused with the remedy")


if __name__ == "__main__":
    if sys.argv[1:]:
        inside(sys.argv[1])
    else:
        with TemporaryDirectory() as folder:
            isolated = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
            sys.exit(subprocess.call([*isolated, sys.executable, "-m", "bench.hosts_slurm", folder], cwd=ROOT))
