"""A convolutional network for the 8 × 8 handwritten digits (Alpaydin and Kaynak) that ship in scikit-learn."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

TRAINING_ROWS = 1500


def network():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def _digits(rows):
    from sklearn.datasets import load_digits

    digits = load_digits()
    return TensorDataset(torch.tensor(digits.images[rows, None] / 16), torch.tensor(digits.target[rows]))


def train():
    return _digits(slice(TRAINING_ROWS))


def test():
    return _digits(slice(TRAINING_ROWS, None))


def loss_on_eights(outputs, targets):
    """A tenth of the rows are eights, so its mean over all rows is about the cross-entropy of the eights."""
    return 10 * (targets == 8) * nn.functional.cross_entropy(outputs, targets, reduction="none")
