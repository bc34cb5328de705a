"""The job in pfl-research. It prints the seconds of a round for each number of threads.

python -m bench.cifar_pfl NETWORK ROUNDS THREADS...
"""

import contextlib
import io
import json
import sys
import time

import numpy as np
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel

from bench import cifar_job
from bench.cifar_job import ACTIVE, BATCH, CLIENTS, ROWS, STEP


class Classifier(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def loss(self, inputs, targets):
        self.train()
        return torch.nn.functional.cross_entropy(self.network(inputs), targets.long())

    def metrics(self, inputs, targets):
        return {"rows": Weighted(len(inputs), 1)}


class Clock(TrainingProcessCallback):
    def __init__(self):
        self.ends = []

    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        self.ends.append(time.perf_counter())
        return False, Metrics()


def seconds_a_round(network, rounds, inputs, targets):
    def client(number):
        own = slice(number * ROWS, (number + 1) * ROWS)
        return Dataset((inputs[own], targets[own]), user_id=number)

    clients, clock = FederatedDataset(client, get_user_sampler("random", list(range(CLIENTS)))), Clock()
    module = Classifier(getattr(cifar_job, network)())
    with contextlib.redirect_stdout(io.StringIO()):
        FederatedAveraging().run(
            NNAlgorithmParams(rounds, evaluation_frequency=10**6, train_cohort_size=ACTIVE, val_cohort_size=None),
            SimulatedBackend(clients, clients),
            PyTorchModel(module, torch.optim.SGD, torch.optim.SGD(module.parameters(), 1.0)),
            NNTrainHyperParams(local_batch_size=BATCH, local_num_epochs=1, local_learning_rate=STEP),
            NNEvalHyperParams(local_batch_size=None),
            callbacks=[clock],
            send_metrics_to_platform=False,
        )
    return float(np.median(np.diff(clock.ends)))


if __name__ == "__main__":
    network, rounds, *counts = sys.argv[1:]
    tensors, seconds = cifar_job.images().tensors, []
    for threads in counts:
        torch.set_num_threads(int(threads))
        seconds.append(seconds_a_round(network, int(rounds), *tensors))
    print(json.dumps(seconds))
