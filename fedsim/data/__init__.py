"""Data sets: reading them, and dealing their rows to workers."""
