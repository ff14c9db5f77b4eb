"""The figures of one setting."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shiftlab.reports.render.chart import Axis, Chart, Label, Line, Mark, Panel, bars, curve, dots
from shiftlab.reports.render.drawing import MARKERS, Pen, ordered_pens
from shiftlab.reports.render.text import ridge_text, slug
from shiftlab.reports.study import chapter
from shiftlab.reports.study.oracle import mean
from shiftlab.reports.study.pens import dataset_pens
from shiftlab.reports.study.results import Method, Study, dataset_title, method_title, task_title

BANDS = (
    "Lines are means across seeds, and bands run from the best seed to the worst. ▲ "
    "marks where a curve leaves the plot."
)
DOTS = (
    "Dots are means across seeds, in the legend's order, and bars run from the best seed "
    "to the worst. ▶ is beyond the plot."
)
NUMBERED: dict[tuple[str, ...], str] = {
    (*chapter.FQI, "random"): "6.2",
    (*chapter.FQI, "weaker"): "6.3",
    (*chapter.FOURIER_FQI, "random"): "6.4",
    **{(*chapter.FQI, env): f"6.{5 + index}" for index, env in enumerate(chapter.TITLES)},
}
FAMILIES = {"random": "random data", "weaker": "weaker policies' data"}
LABEL_PIXELS, DOT_PIXELS = 22, 6
POINTS = 125


def _named(key: tuple[str, ...], fallback: str, title: str) -> tuple[str, str]:
    if number := NUMBERED.get(key):
        return f"figure_{number.replace('.', '_')}", f"Figure {number}: {title}"
    return slug(fallback), title


def _error_axis(study: Study, env: str, errors: Sequence[NDArray[Any]]) -> Axis:
    scale = max((np.abs(outcome.true_values).max() for _, outcome in study.finished(env)), default=1)
    return Axis.of_errors("RMSE", errors, float(scale))


def _span(seeds: NDArray[Any]) -> NDArray[Any]:
    return np.array([seeds.min(axis=0), mean(seeds), seeds.max(axis=0)])


def _spans_by_round(study: Study, summary: Any) -> NDArray[Any]:
    curves = study.column("curve")[summary.rows]
    rounds = np.arange(max(map(len, curves)))
    # An estimator that stops early keeps its last answer.
    return _span(np.stack([each.take(rounds, mode="clip") for each in curves]))


def _rounds(title: str, spans: Mapping[Any, NDArray[Any]], errors: Axis, pens: Mapping[Any, Pen]) -> Panel:
    marks: list[Mark] = []
    for key, span in spans.items():
        kept = np.linspace(0, span.shape[1] - 1, min(POINTS, span.shape[1])).round().astype(int)
        marks += curve(kept + 1, span[:, kept], errors, pens[key])
    rounds = max((span.shape[1] for span in spans.values()), default=1)
    return Panel(title, Axis.between("Round", 0, rounds), errors, marks)


def _iterative(study: Study) -> list[Method]:
    fits = zip(*map(study.column, ("features", "estimator", "curve")), strict=True)
    return list(dict.fromkeys((features, name) for features, name, errors in fits if len(errors) > 1))


def final_errors(study: Study) -> Chart:
    """Every method and dataset at a glance."""
    title = "Final RMSE of every method, at the oracle λ"
    return dot_chart(study, study.methods, {}, "final_rmse", title, DOTS)


def dot_chart(
    study: Study,
    methods: Sequence[Method],
    floors: Mapping[tuple[str, str], float],
    name: str,
    title: str,
    note: str,
) -> Chart:
    """A panel for each task, and in it a row for each method. `floors` are by task and feature map."""
    colours, step = dataset_pens(study.datasets), LABEL_PIXELS + DOT_PIXELS * len(study.datasets)
    pens = {
        dataset: dots(colours[dataset], marker=MARKERS[index % len(MARKERS)], markersize=4)
        for index, dataset in enumerate(study.datasets)
    }
    tops = {method: step * index for index, method in enumerate(methods)}
    down, panels = Axis("", step * len(methods), 0, dict.fromkeys(tops.values(), "")), []
    for env in study.envs:
        spans = {
            dataset: {
                top + LABEL_PIXELS + DOT_PIXELS * index: _span(study.column("rmse")[cell.rows])
                for method, top in tops.items()
                if (cell := study.oracle.get((env, *method, dataset)))
            }
            for index, dataset in enumerate(study.datasets)
        }
        lows = {top: floors[env, method[0]] for method, top in tops.items() if (env, method[0]) in floors}
        errors = [span for each in spans.values() for span in each.values()]
        across = _error_axis(study, env, [*errors, np.array(list(lows.values()))])
        marks: list[Mark] = [Label(top, method_title(method)) for method, top in tops.items() if errors]
        for top, low in lows.items():
            ends = [top + LABEL_PIXELS - DOT_PIXELS, top + step]
            marks.append(Line([max(low, across.low)] * 2, ends, {"color": "#777777", "linewidth": 2}))
        for dataset, each in spans.items():
            if each:
                marks += bars(np.array(list(each)), np.transpose(list(each.values())), across, pens[dataset])
        panels.append(Panel(task_title(env), across, down, marks))
    legend = {dataset_title(dataset): pen for dataset, pen in pens.items()}
    return Chart(name, title, note, legend, panels, height=step * len(methods))


def by_round(study: Study) -> Iterator[Chart]:
    """Figures 6.2 to 6.4, and their like for every other method with rounds."""
    pens = dataset_pens(study.datasets)
    families = {"random": study.random_datasets}
    if study.weaker_datasets:
        families["weaker"] = [name for name in study.datasets if name == "target"] + study.weaker_datasets
    for method in _iterative(study):
        for family, datasets in families.items():
            if not datasets:
                continue
            panels = []
            for env in study.envs:
                cells = {name: study.oracle.get((env, *method, name)) for name in datasets}
                spans = {name: _spans_by_round(study, cell) for name, cell in cells.items() if cell}
                panels.append(
                    _rounds(task_title(env), spans, _error_axis(study, env, [*spans.values()]), pens)
                )
            title = f"{method_title(method)}, with {FAMILIES[family]} mixed in"
            names = _named((*method, family), f"rounds_{method[1]}_{method[0]}_{family}", title)
            legend = {dataset_title(name): pens[name] for name in datasets}
            yield Chart(*names, f"RMSE by round, at the oracle λ. {BANDS}", legend, panels)


def by_ridge(study: Study) -> Iterator[Chart]:
    """Figures 6.5 to 6.10: a panel for each random mixture, and a curve for each λ."""
    methods = [each for each in _iterative(study) if each != chapter.FOURIER_FQI or each == study.lead]
    found: dict[tuple[str, Method], dict[str, dict[float, NDArray[Any]]]] = {}
    cells: Any = study.by_ridge.dropna(subset="ridge")
    datasets = study.random_datasets
    for cell in cells.itertuples():
        if (method := (cell.features, cell.estimator)) in methods and cell.dataset in datasets:
            spans = found.setdefault((cell.env, method), {name: {} for name in datasets})
            spans[cell.dataset][cell.ridge] = _spans_by_round(study, cell)
    pens: Any = ordered_pens(sorted(set(cells.ridge), reverse=True))
    legend = {f"λ = {ridge_text(ridge)}": pen for ridge, pen in pens.items()}
    for (env, method), spans in found.items():
        errors = _error_axis(study, env, [span for each in spans.values() for span in each.values()])
        panels = [_rounds(dataset_title(name), each, errors, pens) for name, each in spans.items()]
        title = f"{method_title(method)}, on {task_title(env)} at each λ"
        names = _named((*method, env), f"ridge_{env}_{method[1]}_{method[0]}", title)
        yield Chart(*names, f"RMSE by round. {BANDS}", legend, panels, columns=4)
