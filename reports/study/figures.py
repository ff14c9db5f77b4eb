"""The report's figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from shiftlab.reports.render.drawing import (
    Drawing,
    Pen,
    dataset_pens,
    draw,
    draw_span,
    mark_missing,
    mark_off_scale,
    ordered_pens,
    panels,
    set_limits,
)
from shiftlab.reports.render.text import plain_label, ridge_text, slug
from shiftlab.reports.study import chapter
from shiftlab.reports.study.results import Method, Study, dataset_title, method_title, task_title

BANDS = (
    "Lines are means across seeds, and bands run from the best seed to the worst. ▲ "
    "marks where a curve leaves the plot."
)
DOTS = (
    "Dots are means across seeds, in the legend's order, and bars run from the best seed "
    "to the worst. ▲ is above the plot."
)
NUMBERED = {
    (*chapter.FQI, "random"): "6.2",
    (*chapter.FQI, "weaker"): "6.3",
    (*chapter.FOURIER_FQI, "random"): "6.4",
}
FAMILIES = {"random": "random data", "weaker": "weaker policies' data"}


def _named(number: str | None, fallback: str, title: str) -> tuple[str, str]:
    return (
        (f"figure_{number.replace('.', '_')}", f"Figure {number}: {title}")
        if number
        else (slug(fallback), title)
    )


def _value_scale(study: Study, env: str) -> float:
    return max(float(np.abs(outcome.true_values).max()) for _, outcome in study.finished(env))


def _curves(study: Study, summary: Any) -> NDArray[Any]:
    curves = list(study.fits.curve[summary.rows])
    # An estimator that stops early keeps its last answer.
    rounds = max(map(len, curves))
    return np.stack([np.pad(curve, (0, rounds - len(curve)), mode="edge") for curve in curves])


def _draw_rounds(panel: Axes, curves: Mapping[Any, NDArray[Any]], pens: Mapping[Any, Pen]) -> None:
    for key, errors in curves.items():
        draw(panel, np.arange(1, errors.shape[1] + 1), errors, pens[key])
    if curves:
        panel.set_xlim(0, max(errors.shape[1] for errors in curves.values()))
    else:
        mark_missing(panel)


def _iterative(study: Study) -> list[Method]:
    fits = study.fits[study.fits.curve.map(len) > 1]
    return list(dict.fromkeys(zip(fits.features, fits.estimator, strict=True)))


def final_errors(study: Study) -> Drawing:
    """Every method and dataset at a glance."""
    title = "Final RMSE of every method, at the oracle λ"
    return Drawing("final_rmse", title, DOTS, dot_panels(study, study.methods, {}))


def dot_panels(study: Study, methods: Sequence[Method], floors: Mapping[tuple[str, str], float]) -> Figure:
    """A panel for each task. `floors` are by task and feature map."""
    pens = dataset_pens(study.datasets)
    legend = {
        dataset_title(name): {"color": pens[name]["color"], "marker": "o", "linestyle": ""}
        for name in study.datasets
    }
    figure, axes = panels(
        [task_title(env) for env in study.envs],
        min(max(15 // len(methods), 1), 3),
        "",
        legend,
        max(len(methods) / 5, 1),
    )
    offsets = dict(zip(study.datasets, np.linspace(-0.42, 0.42, len(study.datasets) + 2)[1:], strict=False))
    for env, panel in zip(study.envs, axes, strict=True):
        labels = [
            plain_label(method_title(method).replace(", ", "\n").replace("_", "\n")) for method in methods
        ]
        panel.set_xticks(range(len(labels)), labels, fontsize=7.5 if len(labels) < 6 else 6)
        panel.set_xlim(-0.5, len(labels) - 0.5)
        panel.grid(visible=False, axis="x")
        cells = [summary for key, summary in study.oracle.items() if key[0] == env and key[1:3] in methods]
        if not cells:
            mark_missing(panel)
            continue
        errors = [study.fits.rmse.to_numpy()[cell.rows] for cell in cells]
        lows = {x: floors[env, method[0]] for x, method in enumerate(methods) if (env, method[0]) in floors}
        for x, low in lows.items():
            panel.plot([x - 0.45, x + 0.45], [low, low], color="#777777", linewidth=2)
        set_limits(panel, [*errors, np.array(list(lows.values()))], _value_scale(study, env))
        top = panel.get_ylim()[1]
        for cell, seeds in zip(cells, errors, strict=True):
            x, pen = (
                methods.index((cell.features, cell.estimator)) + offsets[cell.dataset],
                pens[cell.dataset],
            )
            span = np.minimum([seeds.min(), cell.rmse_mean, seeds.max()], 2 * top)
            panel.plot(
                [x] * 3, span, color=pen["color"], linewidth=1, marker="o", markersize=3.5, markevery=[1]
            )
            if cell.rmse_mean > top:
                mark_off_scale(panel, x, pen)
    return figure


def by_round(study: Study) -> Iterator[Drawing]:
    """Figures 6.2 to 6.4, and their like for every other method with rounds."""
    pens = dataset_pens(study.datasets)
    families = {"random": study.random_datasets}
    if study.weaker_datasets:
        families["weaker"] = [name for name in study.datasets if name == "target"] + study.weaker_datasets
    for method in _iterative(study):
        for family, datasets in families.items():
            if not datasets:
                continue
            legend = {dataset_title(name): pens[name] for name in datasets}
            figure, axes = panels([task_title(env) for env in study.envs], 3, "Round", legend)
            for env, panel in zip(study.envs, axes, strict=True):
                cells = {name: study.oracle.get((env, *method, name)) for name in datasets}
                curves = {name: _curves(study, cell) for name, cell in cells.items() if cell}
                if curves:
                    set_limits(panel, list(curves.values()), _value_scale(study, env))
                _draw_rounds(panel, curves, pens)
            title = f"{method_title(method)}, with {FAMILIES[family]} mixed in"
            name, title = _named(
                NUMBERED.get((*method, family)), f"rounds_{method[1]}_{method[0]}_{family}", title
            )
            yield Drawing(name, title, f"RMSE by round, at the oracle λ. {BANDS}", figure)


def by_ridge(study: Study) -> Iterator[Drawing]:
    """Figures 6.5 to 6.10: a panel for each random mixture, and a curve for each λ."""
    table = study.by_ridge.dropna(subset="ridge")
    table = table[table.dataset.isin(study.random_datasets)]
    pens = ordered_pens(sorted(set(table.ridge), reverse=True))
    legend = {f"λ = {ridge_text(ridge)}": pen for ridge, pen in pens.items()}  # type: ignore[arg-type]
    numbers = {(env, *chapter.FQI): f"6.{5 + index}" for index, env in enumerate(chapter.TITLES)}
    methods = [each for each in _iterative(study) if each != chapter.FOURIER_FQI or each == study.lead]
    groups: Any = table.groupby(["env", "features", "estimator"])
    for (env, features, estimator), group in groups:
        if (features, estimator) not in methods:
            continue
        curves = {
            name: {cell.ridge: _curves(study, cell) for cell in group[group.dataset == name].itertuples()}
            for name in study.random_datasets
        }
        figure, axes = panels(list(map(dataset_title, curves)), 4, "Round", legend)
        for panel, shown in zip(axes, curves.values(), strict=True):
            set_limits(
                panel, [each for part in curves.values() for each in part.values()], _value_scale(study, env)
            )
            _draw_rounds(panel, shown, pens)
        title = f"{method_title((features, estimator))}, on {task_title(env)} at each λ"
        name, title = _named(
            numbers.get((env, features, estimator)), f"ridge_{env}_{estimator}_{features}", title
        )
        yield Drawing(name, title, f"RMSE by round. {BANDS}", figure)


def against_settings(studies: Sequence[Study]) -> Iterator[Drawing]:
    """For each swept key, with the others held fixed: a row for each task, a panel for each method."""
    for key in studies[0].setting:
        lines: dict[tuple[Any, ...], list[Study]] = {}
        for study in studies:
            lines.setdefault(tuple(item for item in study.setting.items() if item[0] != key), []).append(
                study
            )
        for index, (fixed, line) in enumerate(lines.items()):
            if len(line) > 1:
                held = "".join(f", {name}={value}" for name, value in fixed)
                name = slug(f"sweep_{key}") + (f"_{index + 1}" if len(lines) > 1 else "")
                yield Drawing(
                    name, f"RMSE against {key}{held}", f"At the oracle λ. {BANDS}", _against(key, line)
                )


def _against(key: str, line: list[Study]) -> Any:
    if all(isinstance(study.setting[key], int | float) for study in line):
        line = sorted(line, key=lambda study: study.setting[key])
    envs = sorted({env for study in line for env in study.envs})
    methods = list(dict.fromkeys(method for study in line for method in study.methods))
    datasets = list(dict.fromkeys(name for study in line for name in study.datasets))
    pens = {name: {**pen, "marker": "o", "markersize": 3} for name, pen in dataset_pens(datasets).items()}
    places = [(env, method) for env in envs for method in methods]
    titles = [f"{task_title(env)}: {method_title(method)}" for env, method in places]
    figure, axes = panels(
        titles, min(len(methods), 4), key, {dataset_title(name): pens[name] for name in datasets}
    )
    for (env, method), panel in zip(places, axes, strict=True):
        panel.set_xticks(range(len(line)), [plain_label(str(study.setting[key])) for study in line])
        curves = {}
        for name in datasets:
            cells = {
                x: cell for x, study in enumerate(line) if (cell := study.oracle.get((env, *method, name)))
            }
            if cells:
                seeds = [line[x].fits.rmse.to_numpy()[cell.rows] for x, cell in cells.items()]
                spans = [
                    (each.min(), cell.rmse_mean, each.max())
                    for each, cell in zip(seeds, cells.values(), strict=True)
                ]
                curves[name] = (np.array(list(cells)), np.transpose(spans))
        if not curves:
            mark_missing(panel)
            continue
        scale = max(_value_scale(study, env) for study in line if study.finished(env))
        set_limits(panel, [span for _, span in curves.values()], scale)
        for name, (x, span) in curves.items():
            draw_span(panel, x, span, pens[name])
    return figure
