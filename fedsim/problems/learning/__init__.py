"""Problems whose model is a neural network."""

NAMES = {
    "cartpole": "fedsim.problems.learning.cartpole:CartPole",
    "humanoid": "fedsim.problems.learning.humanoid:Humanoid",
    "gymnasium": "fedsim.problems.learning.gym:GymFleet",
    "mlp": "fedsim.problems.learning.mlp:MLP",
    "neural_neyman_pearson": "fedsim.problems.learning.mlp:NeuralNeymanPearson",
    "torch": "fedsim.problems.learning.pytorch:Torch",
}
