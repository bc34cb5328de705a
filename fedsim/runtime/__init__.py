"""Real processes and real messages: the MPI transport, the links, the round loops and the job."""
