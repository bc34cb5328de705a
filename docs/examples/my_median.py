from dataclasses import dataclass

import numpy as np

import fedsim


@dataclass(frozen=True, kw_only=True)
class MedianDescent(fedsim.Descent):
    """A step along the coordinate-wise median, which a minority of wild workers cannot move far."""

    step: fedsim.Positive = 0.1
    uplink: fedsim.Unbiased = "float32"

    def worker_round(self, s, local, server):
        server.upload(local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        s.w -= s.optimizer.step(np.median(workers.stack(self.uplink), axis=0))
        s.x += workers.send(s.w - s.x, self.downlink)
