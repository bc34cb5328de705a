"""Both ranks of a job that makes one call after another, so that a test's many launches cost one start."""

import contextlib
import io
import itertools
import json
import os
import sys
import time
from pathlib import Path

import fedsim
from fedsim.api import run_to_folder

mailbox = Path(sys.argv[1])
for number in itertools.count():
    while not (order := mailbox / f"{number}.order").exists():
        time.sleep(0.02)
    if (call := json.loads(order.read_bytes())) is None:
        break
    os.chdir(call.pop("cwd"))
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            run_to_folder(**call, ranks=None)
            refusal = None
        except fedsim.InputError as error:
            refusal = str(error)
    if os.environ["PMI_RANK"] == "0":
        (mailbox / "draft").write_text(json.dumps([refusal, said.getvalue()]))
        (mailbox / "draft").rename(mailbox / f"{number}.reply")
