"""One MPI job: joining it, rank 0 as its leader, and the ranks that follow."""
