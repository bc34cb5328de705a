"""Methods that measure the runtime, written with the documented calls alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

import fedsim


@dataclass
class Sums(fedsim.WorkerState):
    sent: fedsim.PerWorker


@dataclass
class Totals(fedsim.ServerState):
    heard: np.ndarray
    strangers: int = 0


@dataclass(frozen=True, kw_only=True)
class Books(fedsim.Method):
    """Both sides add up what was sent, over two exchanges. `drift` is how far the sums are apart."""

    uplink: fedsim.Contractive = "float64"
    downlink: Annotated[fedsim.Contractive, fedsim.Updates("x")] = "float64"
    each: fedsim.Contractive = "float64"

    def worker_start(self, x0, local, server):
        return Sums(x0, np.zeros((server.workers.size, x0.size)))

    def server_start(self, x0, workers):
        return Totals(x0, np.zeros_like(x0))

    def worker_round(self, s, local, server):
        server.send_adding(local.grad_f(s.x), self.uplink, to=s.sent)
        server.send(server.workers.astype(float))
        own = server.receive_each(self.each)
        server.send_adding(local.grad_f(own), self.uplink, to=s.sent, where=server.coins(0.7))
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        rows = workers.stack(self.uplink)
        s.strangers += int(np.sum(workers.scalars() != workers.workers))
        workers.send_each(s.x - 0.1 * rows, self.each)
        s.heard += rows.sum(axis=0) + workers.sum(self.uplink, where=workers.coins(0.7))
        s.x += workers.send(-0.1 * np.median(rows, axis=0), self.downlink)

    def worker_metrics(self, s, local, x_star):
        return {"sent": s.sent.sum(axis=1)}

    def server_metrics(self, s, means, x_star):
        return {"drift": 5 * means["sent"] - s.heard.sum(), "strangers": s.strangers}


@dataclass(frozen=True, kw_only=True)
class AsynchronousBooks(Books):
    """Each worker sends a number and a flag beside its vector, and the server checks whose they are."""

    asynchronous = True

    def worker_round(self, s, local, server):
        server.send(server.workers.astype(float))
        server.send_flags(sending := server.coins(0.7))
        server.send_adding(local.grad_f(s.x), self.uplink, to=s.sent, where=sending)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        workers.wait(2)
        s.strangers += int(np.sum(workers.scalars() != workers.workers))
        s.x += workers.send(-0.1 * workers.mean(self.uplink, where=workers.flags()), self.downlink)


@dataclass(frozen=True)
class Differences(fedsim.VectorCompressor):
    """Lossless, but only if both ends have seen the same messages."""

    def initial_state(self, size):
        return np.zeros(size)

    def encode(self, x, rng, last):
        return (x - last).tobytes()

    def decode(self, payload, size, rng, last):
        last += np.frombuffer(payload)
        return last

    def delta(self, space):
        return 1
