"""The Python interface from a script and from a Jupyter kernel."""

import json
import shutil
import subprocess
import sys

import pytest
from jupyter_client import KernelManager

import fedsim
from tests.support import ROOT

EXAMPLES = ROOT / "docs" / "examples"

SCRIPT = """
import json
import numpy as np
from my_compressor import BestBlock
from my_method import HeavyBallEF21

if __name__ == "__main__":
    study = {"rounds": 3000, "stop": {"distance": 1e-12}, "problem": Quadratics(size=12), "method": HeavyBallEF21}
    results = fedsim.run({**study, "uplink": BestBlock(width=3), "step": np.array([0.1, 0.2])}, "out", ranks=2)
    print(json.dumps({label: [run.status, run.x.tolist()] for label, run in results.items()}))
"""


def python(*arguments, cwd):
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, timeout=600, check=False
    )


def test_a_script_with_classes_of_its_own(tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "my work (new)")
    (folder / "script.py").write_text((EXAMPLES / "my_problem.py").read_text("utf-8") + SCRIPT, "utf-8")
    done = python("script.py", cwd=folder)
    assert done.returncode == 0, done.stderr
    problem = fedsim.Problem.find(f"{EXAMPLES}/my_problem.py:Quadratics")(size=12)
    expected = ["reached", pytest.approx(problem.prepare(10).optimum().x.tolist(), abs=1e-5)]
    assert json.loads(done.stdout) == {"HeavyBallEF21,step=0.1": expected, "HeavyBallEF21,step=0.2": expected}
    assert (folder / "out" / "report.html").exists()


def test_a_bug_in_a_round_shows_the_users_line_alone(tmp_path):
    source = (EXAMPLES / "my_method.py").read_text("utf-8")
    (tmp_path / "typo.py").write_text(source.replace("self.momentum", "self.momentun"), "utf-8")
    study = {"method": f"{tmp_path}/typo.py:HeavyBallEF21", "rounds": 3, "problem": {"name": "l1_norm"}}
    with pytest.raises(fedsim.LaunchError, match=r"(?s)typo\.py.*in server_round.*momentun.*round 0") as raised:
        fedsim.run(study, tmp_path / "out", ranks=2)
    assert str(raised.value).count('File "') == 1
    (tmp_path / "typo.py").write_text(source, "utf-8")
    assert fedsim.run(study, tmp_path / "out", ranks=2)["HeavyBallEF21"].status == "finished"


def test_every_public_name_resolves_and_importing_is_light(tmp_path):
    assert all(getattr(fedsim, name) is not None for name in dir(fedsim))
    heavy = "{'numpy', 'pandas', 'rich', 'numba', 'mpi4py'}"
    done = python("-c", f"import sys, fedsim; fedsim.run; print({heavy} & sys.modules.keys())", cwd=tmp_path)
    assert done.stdout == "set()\n"


@pytest.fixture
def cell(tmp_path):
    """Runs code in a real kernel, and gives back what it showed, by kind."""
    kernel = KernelManager(transport="ipc", ip=str(tmp_path / "k"))
    kernel.start_kernel(cwd=str(tmp_path))
    client = kernel.blocking_client()
    client.start_channels()
    client.wait_for_ready(timeout=300)

    def run(code):
        shown = {}
        client.execute_interactive(code, timeout=600, output_hook=lambda m: shown.update({m["msg_type"]: m["content"]}))
        return shown

    yield run
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def test_a_notebook(cell):
    source = (EXAMPLES / "my_problem.py").read_text("utf-8")
    start = 'fedsim.run({"method": "gd", "rounds": 30, "problem": Quadratics}, "out", ranks=2)'
    assert "%%writefile" in cell(f"{source}\n{start}")["error"]["evalue"]
    cell(f"%%writefile mine.py\n{source}")
    shown = cell(f"from mine import Quadratics\nresults = {start}\nresults")
    assert "error" not in shown
    assert "gd: finished after 30 rounds" in shown["stream"]["text"]
    assert "<td>finished</td>" in shown["execute_result"]["data"]["text/html"]
    # A second launch, from a kernel that now has pandas loaded, keeps the finished run.
    shown = cell(f"{start}\nint(fedsim.load('out')['gd'].history['round'].iloc[-1])")
    assert "Keeping 1 finished run." in shown["stream"]["text"]
    assert shown["execute_result"]["data"]["text/plain"] == "30"
