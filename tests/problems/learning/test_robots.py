"""The robots' physics, against mechanics and Gymnasium."""

import sys
from contextlib import closing
from ctypes.util import find_library

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from fedsim.core.errors import InputError
from fedsim.problems import extras
from fedsim.problems.neural.pytorch.problem import Torch
from fedsim.problems.rl.envs.cartpole import CartPole, Carts
from fedsim.problems.rl.envs.gym import GymFleet
from fedsim.problems.rl.envs.humanoid import Humanoid

ONE = np.ones((1, 1), bool)


def test_the_cart_obeys_lagranges_equations():
    mass, force, start = 0.7, 20 * 0.3, [0.1, 2.0, -0.5, 1.0]

    def rates(time, motion):
        _, angle, speed, spin = motion
        coupling = mass / 2 * np.cos(angle)
        pushes = [force + mass / 2 * spin**2 * np.sin(angle), mass / 2 * 9.81 * np.sin(angle)]
        return [speed, spin, *np.linalg.solve([[1 + mass, coupling], [coupling, mass / 3]], pushes)]

    carts = Carts(np.array([mass]), np.array([20.0]), 1)
    carts.state.motion[:] = start
    for _ in range(8):
        carts.step(np.full((1, 1, 1), 0.3), ONE)
    exact = solve_ivp(rates, (0, 0.32), start, rtol=1e-9).y[:, -1]
    np.testing.assert_allclose(carts.state.motion[0, 0], exact, atol=0.04)


def test_the_cart_earns_and_pays():
    carts = Carts(np.array([0.5]), np.array([20.0]), 5)
    carts.state.motion[0, :, :2] = [[0, 0], [0, np.pi], [0.49, 0], [-0.51, 0], [1.0, 0]]
    signals = carts.step(np.zeros((1, 5, 1)), np.array([[True, True, True, True, False]])).signals[0]
    np.testing.assert_allclose(signals[[0, 1, 4], 0], [1, 0, 0], atol=1e-12)
    assert signals[:, 1].tolist() == [0, 0, 0, 1, 0]
    for _ in range(50):
        carts.step(np.full((1, 5, 1), 9.0), np.ones((1, 5), bool))
    assert np.all(carts.state.motion[..., 0] == 1.8)


def test_each_worker_has_a_cart_of_its_own():
    fleet, part = (CartPole().build(workers, 1) for workers in (np.arange(50), np.arange(7, 9)))
    assert np.unique(fleet.gears).size == np.unique(fleet.pole_masses).size == 50
    assert 15 <= fleet.gears.min() < 17 < 28 < fleet.gears.max() <= 30
    assert np.array_equal(part.gears, fleet.gears[7:9])


def test_a_mirrored_humanoid_moves_as_the_mirror_image():
    pytest.importorskip("mujoco")
    robots, both = Humanoid().build(np.array([3]), 2), np.ones((1, 2), bool)
    # Gymnasium's legs differ in one armature and one spring.
    robots.model.joint("left_hip_y").armature, robots.model.joint("left_knee").stiffness = 0.008, 0
    robots.reset(both, np.array([0, 0]))
    robots.state.physics[:] = [0, *robots.model.qpos0, *np.zeros(23)]
    (seen, acted), rng, differences = Humanoid().mirrors(), np.random.default_rng(0), []
    for action in rng.normal(0, 0.5, (25, 17)):
        robots.step(np.array([[action, acted.image(action)]]), both)
        own, other = robots.observe()[0]
        np.testing.assert_allclose(seen.image(own), other, atol=0.01)
        differences.append(abs(own - other))
    changed = (seen.order != np.arange(56)) | (seen.signs < 0)
    assert (np.max(differences, axis=0)[changed] > 0.02).all()


def test_the_humanoid_moves_as_gymnasiums_does():
    gymnasium, mujoco = pytest.importorskip("gymnasium"), pytest.importorskip("mujoco")
    robots = Humanoid(substeps=5).build(np.array([3]), 1)
    robots.reset(ONE, np.array([5]))
    reference = gymnasium.make("Humanoid-v5", contact_cost_weight=0).unwrapped
    reference.reset(seed=0)
    model, own = reference.model, robots.model
    assert (model.actuator_gear != own.actuator_gear).any(axis=1).sum() == 8
    assert own.pair_friction[0, 0] != 1
    model.opt.integrator, model.opt.solver = mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtSolver.mjSOL_NEWTON
    model.actuator_gear[:], model.geom_friction[:, 0] = own.actuator_gear, own.pair_friction[0, 0]
    model.geom_contype[:], model.geom_conaffinity[:] = 0, 0
    model.geom("floor").margin = 0
    for side in ("left", "right"):
        # MuJoCo scales a contact's softness by its body, and fedsim fuses each foot with its shin.
        model.body(f"{side}_foot").invweight0 = own.body(f"{side}_shin").invweight0
    model.geom("floor").conaffinity = model.geom("left_foot").contype = model.geom("right_foot").contype = 1
    rng, costs, touches = np.random.default_rng(0), [], 0
    for _ in range(100):
        state = robots.state.physics[0, 0].copy()
        reference.set_state(state[1:25], state[25:])
        action = rng.normal(0.5, 0.8, 17) if touches else rng.normal(0, 0.1, 17)
        observation, reward, fallen, _, info = reference.step(0.4 * action.clip(-1, 1))
        step = robots.step(action[None, None], ONE)
        np.testing.assert_allclose(robots.observe()[0, 0, :45], observation[:45], atol=1e-4)
        # Like fedsim's, these places are those at which the last substep began.
        feet = np.array([reference.data.geom(f"{side}_foot").xpos for side in ("left", "right")])
        feet[:, :2] -= reference.data.subtree_com[1, :2]
        offsets, velocity, touching = np.split(robots.observe()[0, 0, 45:], [6, 9])
        mujoco.mj_subtreeVel(model, reference.data)
        np.testing.assert_allclose(offsets, feet.ravel(), atol=1e-4)
        np.testing.assert_allclose(velocity, reference.data.subtree_linvel[1], atol=0.05)
        assert reference.data.ncon <= touching.sum() <= (feet[:, 2] < 0.08).sum()
        speed = (reference.data.qpos[0] - state[1]) / 0.015
        assert step.signals[0, 0, 0] == pytest.approx(reward - info["reward_forward"] + 1.25 * speed, abs=1e-4)
        angles, (lowest, highest) = np.degrees(observation[5:22]), np.degrees(model.jnt_range[1:].T)
        costs.append(np.maximum(lowest - angles, angles - highest).max() > 2.5)
        assert (step.signals[0, 0, 1], step.terminated[0, 0]) == (costs[-1], fallen)
        touches += reference.data.ncon
        if fallen:
            break
    assert fallen
    assert touches
    assert 0 < np.mean(costs) < 1


@pytest.mark.skipif(not find_library("OSMesa"), reason="OSMesa is not installed")
def test_the_humanoid_is_drawn_without_a_display(monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.delenv("DISPLAY", raising=False)
    with closing(Humanoid().build(np.array([0]), 1, pictured=True)) as robots:
        robots.reset(ONE, np.array([0]))
        robots.state.physics[..., 1] = 60
        picture = robots.picture().astype(int)
    rows, columns = np.nonzero(picture[..., 0] > picture[..., 2] + 40)
    assert rows.size > 1000
    assert 250 < columns.min() < columns.max() < 390


ENVIRONMENTS = """
import gymnasium, numpy as np

class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Dict(place=gymnasium.spaces.Box(-np.inf, np.inf, (1,), float))
    action_space = gymnasium.spaces.Box(np.float32([2, -np.inf]), np.float32([6, np.inf]))
    episodes = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        return {"place": self.np_random.random(1)}, {}

    def step(self, action):
        return {"place": self.np_random.random(1)}, action[0], False, False, {"cost": action[1]}

class Unseeded(Walk):
    def step(self, action):
        return {"place": np.random.default_rng().random(1)}, 0, False, False, {"cost": 0}

class Ageing(Walk):
    def step(self, action):
        return {"place": np.zeros(1)}, self.episodes, False, False, {"cost": 0}

class Broken(Walk):
    def step(self, action):
        return {"place": np.zeros(1)}, np.nan, False, False, {"cost": 0}

class SixValues(Walk):
    def step(self, action):
        return {"place": np.zeros(1)}, 3, 2.0, False, False, {}

class ArrayReward(Walk):
    def step(self, action):
        return {"place": np.zeros(1)}, np.array([3]), np.False_, False, {"cost": np.array([2.0])}

class TwoRewards(Walk):
    def step(self, action):
        return {"place": np.zeros(1)}, action, False, False, {"cost": 0}

class FourValues(Walk):
    def step(self, action):
        return {"place": np.zeros(1)}, 0, False, {"cost": 0}

class Bytes(Walk):
    action_space = gymnasium.spaces.Box(-100, 100, (2,), np.int8)

class Vast(Walk):
    action_space = gymnasium.spaces.Box(np.finfo(np.float32).min, np.finfo(np.float32).max, (2,))

def nothing():
    pass
"""


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    pytest.importorskip("gymnasium")
    path = tmp_path_factory.mktemp("gym") / "walks.py"
    path.write_text(ENVIRONMENTS)
    return path


def test_actions_are_mapped_to_the_environments_own(environments):
    robots = GymFleet(environment=f"{environments}:Walk", budget=1).build(np.array([0]), 2)
    both = np.ones((1, 2), bool)
    robots.reset(both, np.array([1, 2]))
    signals = robots.step(np.float32([[[0.5, 7], [-3, -7]]]), both).signals
    np.testing.assert_allclose(signals, [[[5, 7], [2, -7]]])
    assert GymFleet(environment="CartPole-v1").sizes() == (4, 2)


@pytest.mark.parametrize(
    ("name", "reward_and_cost"),
    [("SixValues", [3, 2]), ("ArrayReward", [3, 2]), ("Bytes", [50, -100]), ("Vast", [2.0**127, -(2.0**128)])],
)
def test_environments_as_people_write_them(environments, name, reward_and_cost):
    robots = GymFleet(environment=f"{environments}:{name}", budget=1).build(np.array([0]), 1)
    robots.reset(ONE, np.array([1]))
    np.testing.assert_allclose(robots.step(np.float32([[[0.5, -3]]]), ONE).signals, [[reward_and_cost]], rtol=1e-6)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ("{}:TwoRewards", "must be one number each"),
        ("{}:FourValues", "gave 4 values"),
        ("{}:Unseeded", "does not repeat an episode"),
        ("{}:Ageing", "does not repeat an episode"),
        ("{}:Broken", "NaN or infinite"),
        ("{}:nothing", "not a gymnasium.Env"),
        ("{}:Wlak", "Did you mean 'Walk'"),
        ("Pendulum-v1", r'must report info\["cost"\]'),
        ("Pendulm-v1", "Did you mean: `Pendulum`"),
    ],
)
def test_unfit_environments_are_refused_before_the_run(environments, environment, message):
    with pytest.raises(InputError, match=message):
        GymFleet(environment=environment.format(environments), budget=1).prepare(2)


@pytest.mark.parametrize(
    ("problem", "extra"),
    [(Humanoid(), "rl"), (GymFleet(environment="Pendulum-v1"), "rl"), (Torch(data="iris", module="a.py:b"), "torch")],
)
def test_a_missing_extra_gives_its_command(monkeypatch, problem, extra):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=rf"-m pip install .*\[{extra}\]"):
        problem.prepare(2)


def test_drawing_without_pygame_names_it(monkeypatch):
    gymnasium = pytest.importorskip("gymnasium")
    from fedsim.problems.rl.envs.gym_robots import GymRobots

    monkeypatch.setitem(sys.modules, "pygame", None)
    (pendulum := gymnasium.make("Pendulum-v1", render_mode="rgb_array")).reset()
    with pytest.raises(InputError, match=r"cannot be drawn.*pygame"):
        GymRobots([[pendulum]], 5, False).picture()


def test_minibatches_must_fit_the_rollout():
    with pytest.raises(InputError, match="is more than robots × unroll = 1000"):
        CartPole(minibatches=1001)
