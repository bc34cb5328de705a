"""What is minimised: losses, constraints, their constants and reference optima."""

from fedsim.problems import learning

NAMES = {
    "logistic": "fedsim.problems.linear:Logistic",
    "neyman_pearson": "fedsim.problems.linear:NeymanPearson",
    **learning.NAMES,
}
