import pytest

from tests.runtime.jobs import make_study
from tests.support import run


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    return make_study(tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def unbroken(study, tmp_path_factory):
    """The study's result folder, from one launch on two ranks. Copy it before changing it."""
    return run(study, tmp_path_factory.mktemp("unbroken")).folder
