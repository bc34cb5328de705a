"""report.html: one file that opens offline."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import jinja2
import msgspec
import platformdirs
import vl_convert

import fedsim
from fedsim.core.files import write_text
from fedsim.report import styles
from fedsim.report.boards import Board
from fedsim.report.comparisons import Comparison
from fedsim.report.options import Options, link_title
from fedsim.report.sweeps import Sweep
from fedsim.report.tables import Table
from fedsim.report.verdicts import answer, caveats


@dataclass
class ComparisonSection:
    comparison: Comparison
    board: Board
    rankings: list[Table]
    times: list[Table]
    traffic: Table


@dataclass
class SweepSection:
    sweep: Sweep
    board: Board
    slopes: Table


def _vega() -> str:
    """The chart library as one script. Bundling it takes a second, so it is kept in the user's cache."""
    path = platformdirs.user_cache_path("fedsim") / f"vega-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
    with suppress(OSError):
        return path.read_text("utf-8")
    script: str = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    with suppress(OSError):
        write_text(path, script)
    return script


def _script_data(value: Any) -> str:
    """JSON that no label can end the script element with."""
    return msgspec.json.encode(value).decode().replace("<", "\\u003c")


def render(title: str, sections: list[ComparisonSection], sweeps: list[SweepSection], options: Options) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fedsim.report", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(answer=answer, caveats=caveats, link_title=link_title, zip=zip)
    boards = [*(section.board for section in sections), *(section.board for section in sweeps)]
    data = {
        "boards": {board.name: board for board in boards},
        "styles": styles.STYLES,
        "grey": styles.GREY,
        "config": styles.CONFIG,
    }
    return environment.get_template("page.jinja").render(
        title=title,
        version=fedsim.__version__,
        runs=sum(len(entry.rows) for section in sections for entry in section.comparison.entries),
        sections=sections,
        sweeps=sweeps,
        options=options,
        data=_script_data(data),
        vega=_vega(),
    )
