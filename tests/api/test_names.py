"""What `import fedsim` gives, and what it leaves alone."""

import os
import subprocess
import sys

import jedi

import fedsim
from tests.support import ROOT


def test_an_editor_finds_the_definition_of_every_public_name():
    project = jedi.Project(ROOT)
    for name in fedsim.__all__:
        script = jedi.Script(
            f"import fedsim\nfedsim.{name}", project=project, environment=jedi.InterpreterEnvironment()
        )
        (definition,) = script.goto(follow_imports=True)
        assert definition.module_path.suffix == ".py"
        assert definition.module_path.is_relative_to(ROOT / "fedsim")


def test_importing_loads_no_library_and_sets_no_hook():
    program = "import sys, fedsim; print(sys.excepthook is sys.__excepthook__, 'numpy' in sys.modules)"
    launched = {**os.environ, "PMI_SIZE": "2", "PMI_RANK": "1"}
    assert subprocess.check_output([sys.executable, "-c", program], env=launched, text=True) == "True False\n"
