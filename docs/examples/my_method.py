from dataclasses import dataclass

import numpy as np

import fedsim


@dataclass
class Workers(fedsim.WorkerState):  # which has x, the same on every worker
    g: fedsim.PerWorker  # a row for each worker


@dataclass
class Server(fedsim.ServerState):  # which has x, the model that the workers hold
    g: np.ndarray
    move: np.ndarray


@dataclass(frozen=True, kw_only=True)
class HeavyBallEF21(fedsim.Method):
    step: fedsim.Positive = 0.1
    momentum: float = 0.5
    uplink: fedsim.Contractive = "float32"
    downlink: fedsim.Contractive = "float32"

    def worker_start(self, x0, local, server):
        return Workers(x0, g=np.zeros((server.workers.size, x0.size)))

    def server_start(self, x0, workers):
        return Server(x0, g=np.zeros_like(x0), move=np.zeros_like(x0))

    def worker_round(self, s, local, server):
        s.g += server.send(local.grad_f(s.x) - s.g, self.uplink)  # send returns what the server decodes
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        s.g += workers.mean(self.uplink)
        s.move = workers.send(self.momentum * s.move - self.step * s.g, self.downlink)
        s.x += s.move
