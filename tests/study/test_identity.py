"""Which stored runs count as the run that a study asks for, and whose code a plug-in runs."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fedsim.core.errors import InputError
from fedsim.core.plugins import load_file
from fedsim.planning.fingerprints import plugin_files
from fedsim.planning.prepare import Preparer
from fedsim.study.files import read_study
from fedsim.study.identity import differences, identity, namesakes, objection
from fedsim.study.runs import expand_runs
from tests.support import ROOT, run

RELEASED = ROOT / "tests/fixtures/format1"
RIDGE = {"name": "ridge", "data": str(RELEASED / "rows"), "l2": 0.1}
SCALED = """
from dataclasses import dataclass
import fedsim
from utils import SCALE

@dataclass(frozen=True, kw_only=True)
class M(fedsim.Method):
    uplink: fedsim.Contractive = "float64"
    downlink: fedsim.Contractive = "float64"

    def worker_start(self, x0, local, server):
        return fedsim.WorkerState(x0)

    def server_start(self, x0, workers):
        return fedsim.ServerState(x0)

    def worker_round(self, s, local, server):
        from lib import late
        server.send(late.SCALE * local.grad_f(s.x), self.uplink)
        s.x += server.receive(self.downlink)

    def server_round(self, s, workers):
        s.x += workers.send(-SCALE * workers.mean(self.uplink), self.downlink)
"""
TAGGED = """
from dataclasses import dataclass
import fedsim

@dataclass(frozen=True, kw_only=True)
class Tagged(fedsim.SimpleProblem):
    size: int = 2
    metadata: float = 1.0

    def value(self, x, data):
        return self.metadata * x @ x

    def gradient(self, x, data):
        return 2 * self.metadata * x
"""


def plan_of(**keys):
    (spec,) = expand_runs(read_study({"method": "gd", "step": 0.1, "workers": 3, "problem": RIDGE, **keys}))
    return Preparer().plan(spec)


def stored(plan, without=(), problem=None):
    own = {key: value for key, value in identity(plan).items() if key not in without}
    return {"label": plan.spec.label, "identity": own, "problem": problem or {}, "last": {"round": 5}}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_releases_runs_are_the_same(monkeypatch):
    monkeypatch.chdir(RELEASED)
    for spec in expand_runs(read_study("study.toml")):
        record = json.loads(Path("out/runs", spec.label, "run.json").read_bytes())
        assert objection(Preparer().plan(spec), record, set()) is None


@pytest.mark.parametrize(
    ("key", "default", "other"),
    [
        ("schedule", {"schedule": "constant"}, {"schedule": "inverse_sqrt"}),
        ("ignore_constraint", {"ignore_constraint": False}, {"ignore_constraint": True}),
        ("stop.violation", {"stop": {"violation": 0}}, {"stop": {"violation": 1}}),
        ("problem.drop_missing", {}, {"problem": RIDGE | {"drop_missing": True}}),
    ],
)
def test_a_newer_option_counts_only_away_from_its_default(key, default, other):
    record = stored(plan_of(), without=[key])
    assert differences(plan_of(), record) == differences(plan_of(**default), record) == []
    assert differences(plan_of(**other), record) == [key]


def test_iid_is_the_default_partition():
    default, spelt = plan_of(), plan_of(problem=RIDGE | {"partition": "iid"})
    released = stored(default)
    released["identity"]["problem.partition"] = "iid"
    assert differences(default, stored(spelt)) == differences(spelt, stored(default)) == []
    assert differences(default, released) == []


def test_a_run_from_before_a_correction_is_refused_by_its_name():
    plan = plan_of()
    corrected, released = replace(plan, revision="the weighting of shards"), stored(plan, without=["revision"])
    assert "corrected (the weighting of shards)" in objection(corrected, released, set())
    assert objection(corrected, stored(corrected), set()) is None
    assert objection(plan, released, set()) is None


def test_an_option_called_metadata_counts():
    write({"tagged.py": TAGGED})
    one, two = (plan_of(problem={"name": "tagged.py:Tagged", "metadata": value}) for value in (1.0, 2.0))
    released = stored(two, without=["problem.metadata"], problem={"metadata": 2.0})
    assert differences(one, stored(two)) == differences(one, released) == ["problem.metadata"]
    assert differences(two, released) == []


def test_each_plugin_runs_its_own_modules():
    scales = {"v1": (0.01, 2), "v2": (0.05, 3)}
    for name, (early, late) in scales.items():
        write(
            {f"{name}/m.py": SCALED, f"{name}/utils.py": f"SCALE = {early}", f"{name}/lib/late.py": f"SCALE = {late}"}
        )
    runs = [{"label": name, "method": f"{name}/m.py:M", "seed": [0, 1]} for name in scales]
    runs += [{"label": "again", "method": "v1/m.py:M"}]
    runs += [{"label": f"{step}", "method": "gd", "step": step} for step in (0.02, 0.15)]
    results = run({"workers": 3, "rounds": 5, "problem": RIDGE, "run": runs}, Path("out").absolute())
    for label, step in {"v1,seed=1": 0.02, "v2,seed=0": 0.15, "again": 0.02}.items():
        assert results[label].x == pytest.approx(results[f"{step}"].x, rel=1e-5)

    plans = list(map(Preparer().plan, expand_runs(read_study({"problem": RIDGE, "run": runs[:2]}))))
    assert "another plug-in's late.py" in objection(plans[-1], stored(plans[-1], ["revision"]), namesakes(plans))
    assert objection(plans[-1], stored(plans[-1]), namesakes(plans)) is None


def test_plugins_that_extend_the_path_get_their_own_too():
    text = "import sys, pathlib\nsys.path.insert(0, str(pathlib.Path(__file__).parent / 'src'))\nfrom inner import NAME"
    for name in "ab":
        write({f"{name}/m.py": text, f"{name}/src/inner.py": f"NAME = '{name}'"})
    assert [load_file(Path(name, "m.py").resolve()).NAME for name in "ab"] == ["a", "b"]
    assert list(plugin_files(["a/m.py:M"], [])) == ["a/m.py", "a/src/inner.py"]


@pytest.mark.parametrize(
    "line",
    ["from lib import utils", "import lib.utils", "importlib.import_module('lib.utils')", "__import__(f'lib.u{x}')"],
)
def test_all_that_a_plugin_imports_from_its_folder_is_its_code(line):
    files = {
        "p/m.py": line,
        "p/lib/__init__.py": "",
        "p/lib/utils.py": "from .deep import more\ndef f():\n    import top",
        "p/lib/deep/more.py": "from .. import last",
        "p/lib/last.py": "not Python at all",
        "p/top.py": "",
    }
    write(files | {"p/other.py": "", "p/lib/other.py": ""})
    assert set(plugin_files(["p/m.py:M"], [])) == set(files)


def test_a_plugins_path_may_repeat_the_studys_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    file = Path("lib", *Path.cwd().parts[1:], "own.py")
    file.parent.mkdir(parents=True)
    file.write_text("from fedsim.methods.parts.optimizers import SGD\nclass Own(SGD): pass")
    (spec,) = expand_runs(read_study({"problem": RIDGE, "workers": 2, "method": "gd", "optimizer": f"{file}:Own"}))
    assert Preparer().plan(spec).settings["optimizer"] == f"{file}:Own"


def test_a_scripts_module_cannot_stand_in_for_a_plugins(monkeypatch, tmp_path):
    write({"p/m.py": "import shadowed", "p/shadowed.py": "", "shadowed.py": ""})
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(InputError, match="Rename one"):
        plugin_files(["p/m.py:M"], [])
