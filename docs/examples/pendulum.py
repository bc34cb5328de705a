"""Gymnasium's pendulum with a mass of each worker's own, and a cost for spinning fast."""

import gymnasium


class SpeedLimit(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {**info, "cost": float(abs(observation[2]) > 5)}


def make(rng, render_mode=None):
    environment = gymnasium.make("Pendulum-v1", render_mode=render_mode)
    environment.unwrapped.m = rng.uniform(0.8, 1.2)
    return SpeedLimit(environment)
