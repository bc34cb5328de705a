"""The checks that the built-in methods, compressors and problems pass, for your own."""

from fedsim.testing.invariants import violations

__all__ = ["violations"]
