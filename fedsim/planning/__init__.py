"""From a study's settings to a plan in which every one is decided. It uses no MPI."""
