"""pfl-research's CIFAR-10 job on random images: its networks and clients."""

import torch
from torch import nn

CLIENTS, ROWS, ACTIVE, BATCH, STEP = 200, 50, 50, 10, 0.01


def large():
    convolutions = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)]
    dense = [nn.Linear(14 * 14 * 64, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 10)]
    return nn.Sequential(*convolutions, nn.Flatten(), *dense)


def small():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 64), nn.ReLU(), nn.Linear(64, 10))


def images():
    torch.manual_seed(0)
    return torch.utils.data.TensorDataset(torch.rand(CLIENTS * ROWS, 3, 32, 32), torch.randint(10, (CLIENTS * ROWS,)))
