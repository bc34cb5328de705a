"""The two sides of a run, as its plan calls for them."""

from fedsim.planning.plan import Plan
from fedsim.runtime.run.cohort import CohortRun
from fedsim.runtime.run.sampled_cohort import SampledCohortRun
from fedsim.runtime.run.sampled_server import SampledServerRun
from fedsim.runtime.run.server import ServerRun


def server_side(plan: Plan) -> type[ServerRun]:
    return SampledServerRun if plan.samples_workers else ServerRun


def cohort_side(plan: Plan) -> type[CohortRun]:
    if plan.selects_workers:
        from fedsim.runtime.run.selective_cohort import SelectiveCohortRun

        return SelectiveCohortRun
    return SampledCohortRun if plan.samples_workers else CohortRun
