"""PyTorch is not known to have these, so they take the NumPy loop on a PyTorch problem too."""

from fedsim.problems import local_optimizers


class SGD(local_optimizers.SGD):
    pass


class Momentum(local_optimizers.Momentum):
    pass


class AdamW(local_optimizers.AdamW):
    pass
