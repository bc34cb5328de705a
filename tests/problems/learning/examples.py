"""Neural problems for the invariants, as runs."""


def runs(folder):
    return []
