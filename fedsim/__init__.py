"""Distributed optimisation with compressed communication over real MPI, with every byte counted."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `fedsim --help` and worker ranks import only what they need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
