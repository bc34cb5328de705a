"""Plug-ins that use only the manual's calls, and send what the first release could not."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

import fedsim


@dataclass(frozen=True)
class FromLast(fedsim.VectorCompressor):
    """The largest change since what was last decoded."""

    def initial_state(self, size):
        return np.zeros(size)

    def encode(self, x, rng, last):
        index = np.abs(x - last).argmax()
        return np.array([index, x[index]], np.float64).tobytes()

    def decode(self, payload, size, rng, last):
        index, value = np.frombuffer(payload)
        last[int(index)] = value
        return last

    def delta(self, space):
        return 1 / space.size


@dataclass(frozen=True, kw_only=True)
class Newton(fedsim.Descent):
    step: fedsim.Positive = 1.0
    uplink: fedsim.Exact = "float64"
    hessian: Annotated[fedsim.Contractive, fedsim.Shape(lambda d: d, lambda d: d)] = "float64"

    def worker_round(self, s, local, server):
        server.upload(local.full_grad_f(s.x), self.uplink)
        server.upload(local.hessian(s.x).reshape(server.workers.size, -1), self.hessian)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        g, hessian = workers.mean(self.uplink), workers.mean(self.hessian).reshape(s.x.size, -1)
        s.w -= s.optimizer.step(np.linalg.solve(hessian, g))
        s.x += workers.send(s.w - s.x, self.downlink)


@dataclass(frozen=True, kw_only=True)
class Ladder(fedsim.Descent):
    """In round t it sends t + 1 entries."""

    step: fedsim.Positive = 0.1
    uplink: fedsim.Contractive = "float32"

    def codec(self, link):
        return self.uplink.using(f"rand_k(k={link.round + 1})")

    def worker_round(self, s, local, server):
        server.upload(local.grad_f(s.x), self.codec(server))
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        s.w -= s.optimizer.step(workers.mean(self.codec(workers)))
        s.x += workers.send(s.w - s.x, self.downlink)


@dataclass
class Heard(fedsim.WorkerState):
    own: fedsim.PerWorker


@dataclass(frozen=True, kw_only=True)
class Echo(fedsim.Descent):
    """Each worker is sent its own gradient back, and returns what it heard a round later."""

    step: fedsim.Positive = 0.1
    uplink: fedsim.Codec = "float64"
    personal: fedsim.Codec = "float64"

    def worker_start(self, x0, local, server):
        return Heard(x0, np.zeros((server.workers.size, x0.size)))

    def worker_round(self, s, local, server):
        server.upload(s.own, self.dense)
        server.upload(local.grad_f(s.x), self.uplink)
        s.own = server.receive_each(self.personal)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        s.w -= s.optimizer.step(workers.mean(self.dense))
        workers.send_each(workers.stack(self.uplink), self.personal)
        s.x += workers.send(s.w - s.x, self.downlink)


@dataclass(frozen=True, kw_only=True)
class Polyak(fedsim.Descent):
    """Two minibatches a round, and the values on the second."""

    step: fedsim.Positive = 0.1
    uplink: fedsim.Exact = "float32"

    def worker_round(self, s, local, server):
        first = local.grad_f(s.x)
        assert np.array_equal(first, local.grad_f(s.x))
        local.resample()
        second = local.grad_f(s.x)
        assert not np.array_equal(first, second)
        server.send(local.f(s.x))
        server.upload(first + second, self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        value = workers.mean()
        s.w -= s.optimizer.step(value * workers.mean(self.uplink))
        s.x += workers.send(s.w - s.x, self.downlink)


@dataclass(frozen=True, kw_only=True)
class Mistaken(fedsim.Descent):
    step: fedsim.Positive = 0.1
    news: fedsim.Codec = "float32"
    mistake: str = ""

    def worker_round(self, s, local, server):
        wrong = {"text": "top_k(k=3)", "object": fedsim.compressor("top_k(k=3)")}
        server.upload(local.grad_f(s.x), wrong.get(self.mistake, self.dense))
        s.x += server.receive(self.downlink if self.mistake == "between" else self.news)
        server.upload(local.grad_f(s.x), self.dense)

    def server_round(self, s, workers):
        s.x += workers.send(-workers.mean(self.dense), self.downlink if self.mistake == "between" else self.news)
        workers.mean(self.dense)


class Bowls(fedsim.Oracle):
    def begin_round(self, server):
        self.noise = server.draws(4).uniform(3) - 0.5

    def grad_f(self, x):
        self.samples += 2
        return x - self.workers[:, None] + self.noise

    def measure(self, x, draws):
        return {"objective": np.square(x - self.workers[:, None]).sum(axis=1) / 2}


class BowlsInstance(fedsim.Instance):
    def __init__(self, workers):
        self.space = fedsim.Space(3, workers=workers)

    def shard(self, workers):
        return {}


class WholeCohorts(fedsim.Problem):
    """Its oracle answers only for a whole cohort."""

    def prepare(self, workers):
        return BowlsInstance(workers)

    def oracle(self, shard, workers, space):
        return Bowls(workers)
