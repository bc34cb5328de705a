"""The two ends of a run's links, as its plan calls for them. A run without a network imports no clock."""

from typing import Any

from fedsim.compressors.joint import joint_of
from fedsim.planning.plan import Plan
from fedsim.runtime.links.cohort_end import CohortEnd
from fedsim.runtime.links.joint import joined
from fedsim.runtime.links.sampled import SampledCohortEnd, SampledServerEnd
from fedsim.runtime.links.server_end import ServerEnd


def ends_of(plan: Plan) -> tuple[Any, Any]:
    """The classes of the server's end and of a cohort's. Where workers are sampled, they also take the method."""
    ends = _plain_ends(plan)
    if not plan.asynchronous and any(map(joint_of, plan.method().codecs().values())):
        return joined(*ends)
    return ends


def _plain_ends(plan: Plan) -> tuple[Any, Any]:
    if plan.network is None:
        return (SampledServerEnd, SampledCohortEnd) if plan.samples_workers else (ServerEnd, CohortEnd)
    from fedsim.runtime.links import asynchronous, selective, timed

    if plan.asynchronous:
        return asynchronous.AsynchronousServerEnd, asynchronous.AsynchronousCohortEnd
    if plan.selects_workers:
        return selective.SelectiveServerEnd, selective.SelectiveCohortEnd
    if plan.samples_workers:
        return timed.TimedSampledServerEnd, timed.TimedSampledCohortEnd
    return timed.TimedServerEnd, timed.TimedCohortEnd
