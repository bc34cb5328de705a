"""The one place that calls MPI: byte messages, waiting for them, and the watchdog."""
