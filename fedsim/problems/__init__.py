"""What is minimised: losses, constraints, their constants and reference optima."""

NAMES = {
    "logistic": "fedsim.problems.linear.models:Logistic",
    "ridge": "fedsim.problems.linear.models:Ridge",
    "absolute": "fedsim.problems.linear.models:Absolute",
    "hinge": "fedsim.problems.linear.models:Hinge",
    "softmax": "fedsim.problems.linear.models:Softmax",
    "neyman_pearson": "fedsim.problems.linear.models:NeymanPearson",
    "l1_norm": "fedsim.problems.analytic.l1_norm:L1Norm",
    "worst_case": "fedsim.problems.analytic.worst_case:WorstCase",
    "cartpole": "fedsim.problems.rl.envs.cartpole:CartPole",
    "humanoid": "fedsim.problems.rl.envs.humanoid:Humanoid",
    "gymnasium": "fedsim.problems.rl.envs.gym:GymFleet",
    "mlp": "fedsim.problems.neural.mlp:MLP",
    "neural_neyman_pearson": "fedsim.problems.neural.mlp:NeuralNeymanPearson",
    "language_model": "fedsim.problems.neural.pytorch.problem:LanguageModel",
    "torch": "fedsim.problems.neural.pytorch.problem:Torch",
}
