"""The quickstart and a resume under every launcher that one machine can run, with a line of pass or fail for each.

python -m bench.hosts_launchers [PATTERN ...]

It needs root, and Debian's slurmctld, slurmd, slurm-client, munge, libpmix-dev and libpmi0.
Everything runs in namespaces with no route out, and ends with them.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import hosts_slurm
from bench.hosts_checks import WHEELS, Checks, output, python_with
from bench.jobs import ROOT


def doctor_names(library):
    said = output(f"{python_with(library)} -m fedsim doctor")
    named = re.search(rf"MPI library +({library} [\d.]+)", said)
    assert named, said
    assert said.count("The launch works.") == 1, said
    return named[1]


def without_a_batch_system(checks):
    def behind(name, prefix, library, flags=""):
        python = python_with(library)
        line = f"{prefix.format(bin=python.parent)} {python} -m fedsim run {{}} {flags}"
        checks.check(f"{library}: {name}", checks.quickstart_and_resume, line.format)

    for library in WHEELS:
        checks.check(f"{library}: doctor", doctor_names, library)
        behind("fedsim starts the ranks", "", library, "--ranks 3")
        behind("mpiexec", "{bin}/mpiexec -n 3", library)
    behind("mpiexec -pmi-port", "{bin}/mpiexec -pmi-port -n 3", "MPICH")
    behind("prterun", "{bin}/prterun --allow-run-as-root -n 3", "Open MPI")
    sparing = f"PYTHONPATH={ROOT}/tests/runtime/sparing:{ROOT}"
    cold = f"NUMBA_CACHE_DIR={Path.cwd()}/cache"
    behind("flock refused (524), one cold cache", f"{sparing} {cold} REFUSE_FLOCK=524 {{bin}}/mpiexec -n 3", "MPICH")
    behind("flock refused (38)", f"{sparing} REFUSE_FLOCK=38", "Open MPI", "--ranks 3")


def inside(folder, patterns):
    os.chdir(folder)
    Path("hosts").write_text("127.0.0.1 localhost\n10.77.1.1 node\n")
    output("hostname node && mount --bind hosts /etc/hosts && mount -t tmpfs none /dev/shm && ip link set lo up")
    output("ip link add eth0 up type bridge && ip address add 10.77.1.1/24 dev eth0")
    os.environ.update(PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe")
    checks = Checks(patterns)
    hosts_slurm.start_cluster(folder)
    # They wait for their time limit meanwhile.
    batches = [hosts_slurm.Batch(checks, library) for library in WHEELS]
    without_a_batch_system(checks)
    hosts_slurm.steps_and_shells(checks)
    for batch in batches:
        checks.check(batch.name, batch.verify)
    checks.end()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--inside"]:
        inside(sys.argv[2], sys.argv[3:])
    for library in WHEELS:
        python_with(library)
    with TemporaryDirectory() as folder:
        # The shell is process 1, which reaps the daemons' orphans.
        isolated = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child", "sh", "-c", '"$@"; exit', "-"]
        line = [*isolated, sys.executable, "-m", __spec__.name, "--inside", folder, *sys.argv[1:]]
        sys.exit(subprocess.call(line, cwd=ROOT))
