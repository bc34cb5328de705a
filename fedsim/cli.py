"""The `fedsim` command. Each subcommand imports what it needs when called, so that --help is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedsim.core.errors import InputError, LaunchError
from fedsim.core.launched import ending_the_job_on_uncaught_errors

app = typer.Typer(
    help="Distributed optimisation with compressed communication over real MPI, with every byte counted.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

LINKS = "data_centre, broadband, mobile or link(up=…, down=…, latency=…)"

Study = Annotated[str, typer.Argument(help="A TOML file, or a bundled study's name.")]
Out = Annotated[Path | None, typer.Option(help="The result folder. [default: results/<study name>]")]
Ranks = Annotated[int | None, typer.Option(help="MPI processes, the server included. [default: suits the cores]")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the study.")]
DownlinkWeight = Annotated[float, typer.Option(help="What a downlink byte counts for in the total.")]
Keys = list[str] | None
Text = str | None
Files = list[Path] | None
AllRuns = Annotated[bool, typer.Option("--all-runs", help="Add the runs that earlier studies left in a folder.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace stored runs of the same label.")]


@app.command()
def run(
    study: Study = "quickstart",
    out: Out = None,
    ranks: Ranks = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a study, or resume it, and write its report."""
    from fedsim.api import run_to_folder

    if folder := run_to_folder(study, out, ranks, overrides or (), overwrite):
        from fedsim.report.terminal import print_summary

        print_summary(folder)


@app.command()
def tune(
    study: Study,
    out: Annotated[Path | None, typer.Option(help="The result folder. [default: results/<study name>-tuned]")] = None,
    minimise: Annotated[
        str,
        typer.Option(
            "--minimise",
            "--minimize",
            help="bytes, rounds or time to the study's target; or objective, gap, distance or grad_norm within its "
            "budget. auto is bytes if there is a target.",
        ),
    ] = "auto",
    link: Annotated[
        str | None,
        typer.Option(help=f"Minimise modelled time on {LINKS}."),
    ] = None,
    downlink_weight: DownlinkWeight = 1.0,
    seeds: Annotated[int, typer.Option(help="How many fresh seeds confirm a winner.")] = 5,
    trials: Annotated[int, typer.Option(help="About the most trials for one winner.")] = 1000,
    each: Annotated[Keys, typer.Option(metavar="KEY", help="Find a winner for each value of this list.")] = None,
    fix: Annotated[Keys, typer.Option(metavar="KEY", help="Try only the study's own values of this key.")] = None,
    patient: Annotated[bool, typer.Option("--patient", help="Drop no trial for a slow start.")] = False,
    ranks: Ranks = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Search each run's step and lists, confirm the winners on fresh seeds, and write a study that repeats them."""
    from fedsim.api import run_to_folder

    options = {
        "minimise": minimise,
        "link": link,
        "downlink_weight": downlink_weight,
        "seeds": seeds,
        "trials": trials,
        "each": each or [],
        "fix": fix or [],
        "patient": patient,
    }
    if folder := run_to_folder(study, out, ranks, overrides or (), overwrite, options):
        from fedsim.report.terminal import print_summary

        print(f"Winners: {folder / 'tuned.toml'}\nTrials: {folder / 'trials.csv'}")
        print_summary(folder, downlink_weight)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="Result folders.")],
    out: Annotated[Path | None, typer.Option(help="Where to write it. [default: the first folder]")] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN=VALUE", help="Rank by the bytes to this, such as gap=1e-6, and not to `stop`."),
    ] = None,
    downlink_weight: DownlinkWeight = 1.0,
    per_worker: Annotated[bool, typer.Option("--per-worker", help="Show bytes per worker, not their sum.")] = False,
    link: Annotated[Keys, typer.Option(help=f"Model time on {LINKS}. Repeatable. [default: the first three]")] = None,
    figure: Annotated[
        Keys,
        typer.Option(
            metavar="NAME",
            help="Export only this chart, such as gap-vs-total or '*-vs-rounds'. Repeatable. "
            "[default: those that the page opens with]",
        ),
    ] = None,
    formats: Annotated[
        Keys, typer.Option("--format", help="pdf, png or svg. Repeatable. [default: pdf and png]")
    ] = None,
    no_figures: Annotated[bool, typer.Option("--no-figures", help="Write only the page and the tables.")] = False,
    all_runs: AllRuns = False,
) -> None:
    """Write the report of one result folder, or compare several: the page, the tables, and the charts as files."""
    from fedsim.report.options import Options
    from fedsim.report.terminal import print_notes, print_rankings
    from fedsim.report.writing import FIGURES, TABLES, write_report

    page = write_report(
        folders,
        out,
        target=target,
        downlink_weight=downlink_weight,
        per_worker=per_worker,
        links=link or (),
        figures=() if no_figures else figure or None,
        formats=formats or ("pdf", "png"),
        all_runs=all_runs,
    )
    if target:
        print_rankings(folders, Options.read(downlink_weight, per_worker, link or (), target), all_runs)
    print_notes(folders, all_runs)
    if not no_figures:
        print(f"Figures: {page.with_name(FIGURES)}")
    print(f"Tables: {page.with_name(TABLES)}\nReport: {page}")


@app.command()
def figure(
    folders: Annotated[list[Path], typer.Argument(help="Result folders.")],
    out: Annotated[Path, typer.Option(help="A .pdf, .svg or .png file, or .csv for the points.")] = Path("figure.pdf"),
    y: Annotated[Keys, typer.Option(help="A history column. Repeatable. [default: the one that is ranked]")] = None,
    x: Annotated[Text, typer.Option(help="total, uplink, downlink, rounds, time or seconds. [default: total]")] = None,
    panels: Annotated[Text, typer.Option(metavar="KEY", help="A panel for each value. [default: each problem]")] = None,
    width: Annotated[Text, typer.Option(help="column, page, or such as 6.75in. [default: suits the panels]")] = None,
    unit: Annotated[Text, typer.Option(help="bytes or bits. [default: bytes]")] = None,
    per_worker: Annotated[bool, typer.Option("--per-worker", help="Show bytes per worker, not their sum.")] = False,
    downlink_weight: Annotated[float | None, typer.Option(help="What a downlink byte counts for. [default: 1]")] = None,
    target: Annotated[Text, typer.Option(metavar="COLUMN=VALUE", help="In place of the study's `stop`.")] = None,
    link: Annotated[Text, typer.Option(help=f"For --x time: {LINKS}. [default: broadband]")] = None,
    layout: Annotated[
        Path | None, typer.Option(help="A TOML file that names, orders and chooses runs, and sets axes.")
    ] = None,
    table: Annotated[Files, typer.Option(help="Also write the results as .tex, .md or .csv. Repeatable.")] = None,
    settings: Annotated[Files, typer.Option(help="Also write the settings that the tuner chose, likewise.")] = None,
    all_runs: AllRuns = False,
) -> None:
    """Draw a paper's figure, with a panel for each problem, and write its tables."""
    from fedsim.report.paper import write_figure
    from fedsim.report.terminal import print_notes

    axes = {"y": y, "x": x, "panels": panels, "width": width, "unit": unit, "per_worker": per_worker or None}
    costs = {"downlink_weight": downlink_weight, "target": target, "link": link}
    write_figure(
        folders, out, layout=layout, table=table or (), settings=settings or (), all_runs=all_runs, **axes, **costs
    )
    print_notes(folders, all_runs)
    print(f"Figure: {out}", *(f"Table: {path}" for path in (table or []) + (settings or [])), sep="\n")


@app.command()
def render(
    folder: Annotated[Path, typer.Argument(help="A result folder.")],
    label: Annotated[str | None, typer.Argument(help="The run. [default: the first]")] = None,
    out: Annotated[Path | None, typer.Option(help="A .gif or .mp4 file. [default: the run's policy.gif]")] = None,
    worker: Annotated[int, typer.Option(help="Whose robot to use.")] = 0,
    seed: Annotated[int, typer.Option(help="The episode's seed.")] = 0,
) -> None:
    """Film one episode of a trained policy."""
    from fedsim.trained import render

    path, episode_return, cost = render(folder, label, out, worker, seed)
    print(f"Return {episode_return:.1f} at a cost of {cost:g}: {path}")


@app.command("list")
def list_names() -> None:
    """List the methods, compressors, problems, data sets and bundled studies."""
    from fedsim.study.catalogue import catalogue

    for heading, entries in catalogue().items():
        print(heading)
        for name, description in entries.items():
            print(f"  {name:23} {description}")
        print()


@app.command()
def doctor(ranks: Ranks = None) -> None:
    """Say which MPI library and launcher are in use, and try a launch."""
    from fedsim.study.doctor import doctor

    doctor(ranks)


@ending_the_job_on_uncaught_errors()
def main() -> None:
    try:
        if sys.platform == "win32":
            raise LaunchError("fedsim needs Linux or macOS. On Windows, install it in WSL, where pip brings an MPI.", 2)
        app()
    except (InputError, LaunchError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.status if isinstance(error, LaunchError) else 2)
