"""The report's section on error amplification."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from shiftlab.reports.render.drawing import Drawing, save_drawings
from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import number

TITLES = {"hard": "Hard instance", "low_shift": "Low shift", "complete": "Policy-complete"}
PENS = {"hard": ("#D55E00", "o"), "low_shift": ("#0072B2", "s"), "complete": ("#009E73", "^")}


def section(theory: Mapping[str, Any], out: Path) -> dict[str, Any]:
    settings, data = theory["settings"], pd.DataFrame(theory["rows"])
    data = data.astype({"predicted": float, "later_constant": float})
    by_horizon, by_samples = (
        data[data.samples == settings["samples"]],
        data[data.horizon == settings["horizon"]],
    )
    table = _table(data, by_horizon, settings)
    (out / "tables").mkdir(exist_ok=True)
    table.write(out / "tables")
    longest: Any = by_horizon[by_horizon.horizon == by_horizon.horizon.max()].set_index("instance")
    hard, errors = longest.loc["hard"], longest.rmse.map(number)
    finding = (
        f"With d = {settings['dimension']}, H = {hard.horizon:.0f} and {settings['samples']:,} rows "
        "a level, LSPE's "
        f"error on the hard instance, whose value is 1, was {errors.hard} (predicted: "
        f"{number(hard.predicted)}). "
        f"With low shift it was {errors.low_shift}, and on the policy-complete instance {errors.complete}."
    )
    figure = _figure(by_horizon, by_samples, settings)
    return {"finding": finding, "table": table, "figures": save_drawings([figure], out / "figures")}


def _table(data: pd.DataFrame, shown: pd.DataFrame, settings: Mapping[str, Any]) -> Table:
    columns = ["rmse", "predicted", "first_constant", "later_constant", "constants_product"]
    rows = [
        Row([TITLES[line["instance"]], str(line["horizon"])], [Cell(number(line[name])) for name in columns])
        for line in shown.to_dict("records")
    ]
    header = ["Instance", "H", "RMSE", "Predicted", "First C", "Each later C", "Product of the C"]
    note = (
        f"d = {settings['dimension']}, N = {settings['samples']:,}, {settings['trials']} trials. "
        "The C are the "
        "shift constants of Assumption 6.4.1. A small product is enough for a small error, and is not needed "
        "for one. The CSV also has the other N."
    )
    return Table("theory", "LSPE's error and the shift constants", note, header, rows, data)


def _figure(by_horizon: pd.DataFrame, by_samples: pd.DataFrame, settings: Mapping[str, Any]) -> Drawing:
    figure = Figure(figsize=(9.3, 3.2), layout="constrained")
    panels = figure.subplots(1, 3)
    shown = [
        (by_horizon, "horizon", "rmse"),
        (by_samples, "samples", "rmse"),
        (by_horizon, "horizon", "constants_product"),
    ]
    for panel, (data, x, y) in zip(panels, shown, strict=True):
        for name, (colour, marker) in PENS.items():
            line = data[data.instance == name]
            panel.plot(line[x], line[y], color=colour, marker=marker, markersize=4, label=TITLES[name])
            if name == "hard" and y == "rmse":
                panel.plot(line[x], line.predicted, "--", color="black", linewidth=1, label="Predicted")
        panel.set_yscale("log")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set(title=f"Error, N = {settings['samples']:,}", xlabel="Horizon H", ylabel="RMSE")
    panels[1].set(title=f"Error, H = {settings['horizon']}", xlabel="Rows a level, N", xscale="log")
    panels[2].set(title="Product of the shift constants", xlabel="Horizon H")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    note = "The prediction is (d/2)^((H−1)/2)·√((1 − (d/2)^−H)·d/N)."
    return Drawing("theory", "LSPE where the truth is exact", note, figure)
