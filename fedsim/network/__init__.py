"""Simulated time: the workers' links and speeds, and the clock that their real messages drive."""
