"""What is minimised: losses, constraints, their constants and reference optima."""

from fedsim.problems import learning

NAMES = {
    "logistic": "fedsim.problems.linear:Logistic",
    "ridge": "fedsim.problems.linear:Ridge",
    "absolute": "fedsim.problems.linear:Absolute",
    "hinge": "fedsim.problems.linear:Hinge",
    "softmax": "fedsim.problems.linear:Softmax",
    "neyman_pearson": "fedsim.problems.linear:NeymanPearson",
    "l1_norm": "fedsim.problems.formulas:L1Norm",
    "worst_case": "fedsim.problems.formulas:WorstCase",
    **learning.NAMES,
}
