"""`fedsim tune`: search each run's step and lists, and confirm the winners on fresh seeds."""

from fedsim.study.tuning.task import tune_study

__all__ = ["tune_study"]
