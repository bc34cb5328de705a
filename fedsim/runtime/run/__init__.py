"""One run: the two round loops, evaluation, stopping and checkpoints."""
