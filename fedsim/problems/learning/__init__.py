"""Problems whose model is a neural network."""

NAMES = {
    "cartpole": "fedsim.problems.learning.cartpole:CartPole",
    "humanoid": "fedsim.problems.learning.humanoid:Humanoid",
}
