"""`fedsim.testing` passes the built-ins, and catches what it is for."""

import signal
from dataclasses import dataclass

import numpy as np
import pytest

import fedsim
from fedsim.core.errors import InputError, LaunchError
from fedsim.testing import check_method, check_problem, compressor_faults, problem_faults
from tests.compressors.examples import COMPRESSORS
from tests.problems import examples as convex
from tests.support import ROOT

EXAMPLES = ROOT / "docs" / "examples"


def test_a_method_with_hidden_state_fails(tmp_path):
    source = (EXAMPLES / "my_method.py").read_text("utf-8")
    counted = "        s._calls = getattr(s, '_calls', 0) + 1\n        s.x += s.move / s._calls\n"
    (tmp_path / "hidden.py").write_text(source.replace("        s.x += s.move\n", counted), "utf-8")
    with pytest.raises(AssertionError, match="does not conform:\n- resumed on another number of ranks, it differs in"):
        check_method(f"{tmp_path}/hidden.py:HeavyBallEF21")


def test_an_interrupted_check_does_not_pass(monkeypatch):
    monkeypatch.setattr("fedsim.study.submit._launch", lambda request, ranks, listener: signal.SIGINT)
    with pytest.raises(LaunchError, match=r"^interrupted\.$") as raised:
        check_method("gd")
    assert raised.value.status == 130


def test_built_in_compressors_keep_their_promises():
    unlisted = fedsim.Compressor.names.keys() - {text.partition("(")[0] for text in COMPRESSORS}
    faults = {text: compressor_faults(text, 30) for text in [*COMPRESSORS, *unlisted]}
    assert {text: found for text, found in faults.items() if found} == {}


@dataclass(frozen=True)
class HalfOfTheEntries(fedsim.VectorCompressor):
    """Right with its defaults: each entry is kept with probability ½ and doubled, so ω = 1."""

    scale: float = 2.0
    declared: float | None = 1.0
    own_dice: bool = False

    def encode(self, x, rng):
        dice = np.random.default_rng() if self.own_dice else rng
        return (x * self.scale * (dice.random(x.size) < 0.5)).tobytes()

    def decode(self, payload, size, rng):
        return np.frombuffer(payload)

    def omega(self, space):
        return self.declared


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({}, None),
        ({"declared": 0.9}, "but ω = 0.9 allows"),
        ({"scale": 1.7}, "it declares ω but is biased"),
        ({"own_dice": True}, "one seed gives different bytes"),
        ({"declared": None}, "declares neither"),
        ({"scale": np.inf}, "not finite"),
    ],
)
def test_a_compressors_faults_are_found(options, fault):
    found = compressor_faults(HalfOfTheEntries(**options), 30)
    assert [fault in each for each in found] == ([True] if fault else [])


def test_built_in_problems_fit_their_values(tmp_path):
    faults = [(run["problem"], problem_faults(run["problem"])) for run in convex.runs(tmp_path)]
    assert [pair for pair in faults if pair[1]] == []


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("** 2 / 2", "** 2", "the objective's gradient disagrees"),
        ('data["a"].max()', 'data["a"].mean()', "as fast as its smoothness constant allows"),
        ('data["a"].min()', 'data["a"].max()', "below its strong convexity"),
        ('sum(data["a"] * data["b"]', 'sum(data["b"]', "a point near its optimum"),
    ],
)
def test_a_problems_faults_are_found(tmp_path, right, wrong, fault):
    (tmp_path / "wrong.py").write_text((EXAMPLES / "my_problem.py").read_text("utf-8").replace(right, wrong), "utf-8")
    with pytest.raises(AssertionError, match=fault):
        check_problem(f"{tmp_path}/wrong.py:Quadratics")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("@dataclass(frozen=True, kw_only=True)\n", "", "has options, so put @dataclass"),
        ("(frozen=True, kw_only=True)", "", r"(?s)cannot import slip.py.*Use @dataclass\(frozen=True"),
        ("def server_round(self, s, workers):", "def server_round(self, s, workers)", r"(?s)line \d+.*SyntaxError"),
        ("import numpy as np", "import numpyy as np", r"(?s)line 3.*No module named 'numpyy'"),
        ("def server_round", "def server_step", r"needs the method\(s\) server_round"),
        ("uplink: fedsim.Contractive =", "uplink =", "uplink is not an option until it has a type"),
        ("uplink: fedsim.Contractive", "uplink: str", "annotate HeavyBallEF21.uplink as fedsim.Contractive"),
        ("(fedsim.Method)", "", "derive it from fedsim.Method"),
        ("import fedsim\n", "import fedsim\nfedsim.run()\n", 'under `if __name__ == "__main__":`'),
    ],
)
def test_usual_slips_are_named(tmp_path, right, wrong, message):
    (tmp_path / "slip.py").write_text((EXAMPLES / "my_method.py").read_text("utf-8").replace(right, wrong), "utf-8")
    with pytest.raises(InputError, match=message):
        fedsim.Method.find(f"{tmp_path}/slip.py:HeavyBallEF21")
