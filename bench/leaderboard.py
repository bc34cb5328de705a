"""Tune every method alike on four problems, and write the tables of docs/leaderboard.md.

python -m bench.leaderboard   Results go to results/leaderboard, and a second call keeps them.
"""

import tomllib
from typing import Any

import pandas as pd

from bench.pages import ROOT, carry_out, markdown, put_table, save_figure
from fedsim.methods.base import Method
from fedsim.results.reading import Results

OUT = ROOT / "results" / "leaderboard"
PAGE = ROOT / "docs" / "leaderboard.md"

# Each l2 gives a condition number of about 100. The searches of the step begin at about 4/L.
JOBS: dict[str, dict[str, Any]] = {
    "w2a": {"problem": {"data": "w2a", "l2": 0.0064}, "stop": {"distance": 1e-6}, "step": 6.0},
    "a1a": {"problem": {"data": "a1a", "l2": 0.016}, "stop": {"distance": 1e-6}, "step": 2.5},
    "mushrooms": {"problem": {"data": "mushrooms", "l2": 0.026}, "stop": {"distance": 1e-6}, "step": 1.5},
    "nonconvex": {"problem": {"data": "a1a", "nonconvex": 0.1}, "stop": {"grad_norm": 1e-4}, "step": 2.5},
}
CONTRACTIVE = {"uplink": ["ternary(ratio=0.15, precision=2)", "top_k(ratio=0.1)"]}
UNBIASED = {"uplink": ["qsgd(levels=8, precision=4)", "rand_k(ratio=0.3)"]}
DOWNLINK = {"downlink": ["ternary(ratio=0.25, precision=3)", "float32"]}
MENUS: dict[str, dict[str, Any]] = {
    "gd": {},
    "ef21_p": DOWNLINK,
    **dict.fromkeys(("ef14", "cgd", "ef21"), CONTRACTIVE | DOWNLINK),
    "ef21_sgdm": CONTRACTIVE | DOWNLINK | {"eta": [0.5, 0.1]},
    "econtrol": CONTRACTIVE | DOWNLINK | {"eta": [0.1, 0.02]},
    **dict.fromkeys(("dcgd", "dcgd_shift", "dcgd_star", "diana", "rand_diana"), UNBIASED | DOWNLINK),
    **dict.fromkeys(("gdci", "vr_gdci", "marina", "dasha", "adiana"), UNBIASED | DOWNLINK),
    "fedavg": UNBIASED | DOWNLINK | {"local_steps": 4},
    "scaffold": DOWNLINK | {"local_steps": [8, 2]},
    "proxskip": {"p": [0.1, 0.3]},
    "locodl": UNBIASED | {"p": [0.1, 0.3]},
}
TUNING = {"seeds": 3, "fix": ["eta"]}


def study_of(job: dict[str, Any]) -> dict[str, Any]:
    # Without a constraint, safe_ef is ef14.
    assert {*MENUS, "safe_ef"} == {name for name in Method.names if not Method.find(name).asynchronous}, (
        "every method needs a menu"
    )
    convex = "nonconvex" not in job["problem"]
    runs = [{"method": name, **menu} for name, menu in MENUS.items() if convex or not Method.find(name).uses_optimum]
    problem = {"name": "logistic", "seed": "seed", **job["problem"]}
    return {"workers": 10, "rounds": 1000, "seed": [0, 1], "output": "last", **job, "problem": problem, "run": runs}


def _short(compressor: str) -> str:
    return compressor.partition("(")[0]


def _by_name(results: Results) -> Any:
    summary = results.summary.assign(total=lambda table: table.uplink_bytes + table.downlink_bytes)
    return summary.groupby(summary.label.str.partition(",")[0], sort=False)


def _row(name: str, runs: pd.DataFrame, chosen: dict[str, Any], error: str) -> tuple[tuple[int, float], list[str]]:
    """Its place in the order, and its cells."""
    middle = runs.median(numeric_only=True)
    if (reached := (runs.status == "reached").sum()) < len(runs):
        missed = f"missed on {len(runs) - reached} of {len(runs)} seeds; {error} {middle[error]:.0e}"
        return (2, middle[error]), [f"`{name}`", "", "", missed, "", "", "", ""]
    settings = ", ".join(f"{key} {chosen[key]}" for key in ("step", "eta", "p", "local_steps") if key in chosen)
    compressors = (_short(chosen.get(direction, "float32")) for direction in ("uplink", "downlink"))
    sizes = (f"{middle[column] / 1000:,.1f}" for column in ("uplink_bytes", "downlink_bytes", "total"))
    informed = Method.find(name).uses_optimum
    cells = [f"`{name}`{' (not ranked)' * informed}", *compressors, settings, f"{middle['round']:.0f}", *sizes]
    return (int(informed), middle.total), cells


def ranking(results: Results, error: str) -> str:
    chosen = {run["label"]: run for run in tomllib.loads((results.folder / "tuned.toml").read_text("utf-8"))["run"]}
    rows = sorted(_row(name, runs, chosen[name], error) for name, runs in _by_name(results))
    header = ["method", "uplink", "downlink", "settings", "rounds", "up, kB", "down, kB", "total, kB"]
    return markdown(header, (cells for _, cells in rows))


def record() -> str:
    results = carry_out("w2a_record", OUT / "w2a_record", flags=["seed=[101, 102, 103, 104, 105]"])
    save_figure(results, "distance-vs-total", "w2a_record")
    rows = []
    for name, runs in sorted(_by_name(results), key=lambda group: group[1].total.median()):
        settings = results[runs.label.iloc[0]].record
        rows.append(
            [
                f"`{name}`",
                *(f"`{settings[direction]}`" for direction in ("uplink", "downlink")),
                f"{(runs.status == 'reached').sum()} of {len(runs)}",
                f"{runs['round'].median():.0f}",
                f"{runs.total.median():,.0f} ({runs.total.min():,} to {runs.total.max():,})",
            ]
        )
    return markdown(["run", "uplink", "downlink", "reached", "rounds", "bytes: median (range)"], rows)


def main() -> None:
    put_table(PAGE, "record", record())
    for name, job in JOBS.items():
        (error,) = job["stop"]
        put_table(PAGE, name, ranking(carry_out(study_of(job), OUT / name, TUNING), error))


if __name__ == "__main__":
    main()
