"""Bits, index codes and frames: how values become the bytes of a message."""
