"""Starting an MPI job, and hearing from it. The process that does so never loads MPI."""
