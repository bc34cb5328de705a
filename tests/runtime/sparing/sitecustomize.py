"""On PYTHONPATH, this makes every process as sparing as a cluster may be.

REFUSE_FLOCK is the errno that flock gives. With BARE_MPI, the library keeps only the standard's promises:
tags end at 32767, and no send is buffered.
"""

import fcntl
import os
from types import SimpleNamespace

if "REFUSE_FLOCK" in os.environ:

    def refuse(*arguments):
        raise OSError(int(os.environ["REFUSE_FLOCK"]), "no locks here")

    fcntl.flock = refuse

if "BARE_MPI" in os.environ and "PMI_RANK" in os.environ:
    import mpi4py

    mpi4py.rc(initialize=False, finalize=True)
    from mpi4py import MPI

    class Bare(MPI.Intracomm):
        def Send(self, buffer, peer, tag):
            self.Isend(buffer, peer, tag).Wait()

        def Isend(self, buffer, peer, tag):
            assert 0 <= tag <= 32767, "Invalid tag"
            return self.Issend(buffer, peer, tag)

    world = MPI.COMM_WORLD
    MPI.COMM_WORLD = SimpleNamespace(Dup=lambda: Bare(world.Dup()), Abort=world.Abort)
