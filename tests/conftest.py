import os

from hypothesis import settings

# MPICH and Open MPI both end a job after this many seconds, so no launch can hang the suite.
os.environ.setdefault("MPIEXEC_TIMEOUT", "600")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
