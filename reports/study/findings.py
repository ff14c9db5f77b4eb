"""The results in plain words, and how the run differs from the chapter's."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shiftlab.reports.render.text import counted, number
from shiftlab.reports.study import chapter
from shiftlab.reports.study.results import (
    Method,
    Study,
    dataset_title,
    estimator_title,
    method_phrase,
    task_title,
)
from shiftlab.reports.study.tables import comparisons

HARM = 1.25
"""Mixing hurts where it multiplies the mean RMSE by more than this."""
FULL_TD3_STEPS = 1_000_000


def ratios(study: Study, method: Method, dataset: str) -> dict[str, float]:
    """Each task's mean RMSE on `dataset` over that on D*, both at their oracle λ."""
    found = {}
    for env in study.envs:
        alone, mixed = (study.oracle.get((env, *method, name)) for name in ("target", dataset))
        if alone and mixed and 0 < alone.rmse_mean < np.inf:
            found[env] = mixed.rmse_mean / alone.rmse_mean
    return found


def _shifted(study: Study) -> str | None:
    """The mixture with the most random data, or failing that any other."""
    others = [name for name in study.datasets if name != "target"]
    return next(reversed([*others, *study.random_shares]), None)


def _hurt(found: Iterable[float]) -> int:
    return sum(ratio > HARM for ratio in found)


def headline(study: Study) -> str:
    method, dataset = study.lead, _shifted(study)
    found = ratios(study, method, dataset) if dataset else {}
    if not found or not dataset:
        return "This run has no mixture to compare with the target's own data"
    kind = "random data" if dataset.endswith("x_random") else "other data"
    name, hurt = estimator_title(method[1]), _hurt(found.values())
    if len(found) == 1:
        verb, (env,) = "made" if hurt else "did not make", found
        return f"Mixing in {kind} {verb} {name} clearly worse on {task_title(env)}"
    return f"Mixing in {kind} made {name} clearly worse on {hurt or 'none'} of {len(found)} tasks"


def findings(study: Study) -> Iterator[str]:
    dataset, lead = _shifted(study), study.lead
    name = estimator_title(lead[1])
    if dataset and (found := ratios(study, lead, dataset)):
        each = ", ".join(
            f"{task_title(env)} {number(ratio)}×"
            for env, ratio in sorted(found.items(), key=lambda item: -item[1])
        )
        yield (
            f"Going from the target's own data (D*) to {dataset_title(dataset)} multiplied the mean error of "
            f"{method_phrase(lead)} by: {each}. Any λ is the best in hindsight, and “clearly worse” means "
            f"more than {HARM}×."
        )
        others = {method: ratios(study, method, dataset) for method in study.methods if method != lead}
        parts = [
            f"{method_phrase(method)} on {_hurt(found.values())} of {len(found)}"
            for method, found in others.items()
            if found
        ]
        if parts:
            yield f"The same data clearly hurt {'; '.join(parts)}."
    weaker = [ratio for each in study.weaker_datasets for ratio in ratios(study, lead, each).values()]
    if weaker:
        verdicts = comparisons(study, lead).verdict.value_counts()
        yield (
            f"Data from a weaker policy clearly hurt {name} in {_hurt(weaker)} of "
            f"{counted(len(weaker), 'case')}. "
            "Its error was small enough to tell the two policies apart in "
            f"{verdicts.get('told apart', 0)}, too large in "
            f"{verdicts.get('failure', 0)}, and in {verdicts.get('unresolved', 0)} their "
            "true values were too close to say."
        )
    fits = study.fits[study.fits.estimator == lead[1]]
    unstable = (fits.status == "unstable").groupby(fits.dataset == "target")
    shares = [
        f"{group.sum()} of {len(group)} fits on {'D* alone' if alone else 'mixed data'} ({group.mean():.0%})"
        for alone, group in unstable
    ]
    if fits.ridge.notna().any():
        yield f"Counting every λ and feature map, {name} was unstable in {' and '.join(shares)}."


def _values(values: Iterable[float]) -> str:
    low, *_, high = sorted([*values] * 2)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _distinct_targets(study: Study, env: str) -> int:
    return len({outcome.about.target or record.label for record, outcome in study.finished(env)})


def scale(study: Study) -> list[Sequence[str]]:
    """(what, this run, the chapter)."""
    done = [pair for env in study.envs for pair in study.finished(env)]
    configs = [record.config for record, _ in done]
    rows: list[Sequence[str]] = [
        ("Tasks", str(sum(bool(study.finished(env)) for env in study.envs)), str(len(chapter.TITLES))),
        ("Repetitions", _values(len(study.finished(env)) for env in study.envs), str(chapter.REPETITIONS)),
        (
            "Distinct targets a task",
            _values(_distinct_targets(study, env) for env in study.envs),
            "not stated",
        ),
        ("Transitions in D*", _values(config["samples"] for config in configs), f"{chapter.SAMPLES:,}"),
        (
            "Evaluation states",
            _values(config["truth"]["episodes"] for config in configs),
            str(chapter.STATES),
        ),
    ]
    truths = [config["truth"] for config in configs]
    gaps = (min(each.get("gap_episodes") or each["episodes"], each["episodes"]) for each in truths)
    rows.append(("Start states behind a gap", _values(gaps), str(chapter.STATES)))
    for algorithm in ("DQN", "TD3"):
        if steps := [
            outcome.about.train_steps or 0 for _, outcome in done if outcome.about.algorithm == algorithm
        ]:
            rows.append((f"{algorithm} training steps", _values(steps), "not stated"))
    rows.append(("Discount γ", _values(config["gamma"] for config in configs), "not stated"))
    return [*rows, ("FQI rounds", _values(config["rounds"] for config in configs), "not stated")]


def caveats(study: Study) -> Iterator[str]:
    done = [pair for env in study.envs for pair in study.finished(env)]
    seeds, samples = (
        min(len(study.finished(record.env)) for record, _ in done),
        done[0][0].config["samples"],
    )
    if seeds < chapter.REPETITIONS or samples < chapter.SAMPLES:
        yield (
            f"This run has {counted(seeds, 'seed')} and {samples:,} transitions in D*, where the chapter has "
            f"{chapter.REPETITIONS} and {chapter.SAMPLES:,}."
        )
    distinct = {env: _distinct_targets(study, env) for env in study.envs}
    if shared := [env for env in study.envs if distinct[env] < len(study.finished(env))]:
        each = ", ".join(f"{task_title(env)} {distinct[env]}" for env in shared)
        yield f"Some seeds share a target, so the spread across seeds is understated. Distinct ones: {each}."
    trained = [each.about for _, each in done if each.about.algorithm == "TD3" and not each.about.shipped]
    short = [steps for about in trained if (steps := about.train_steps or 0) < FULL_TD3_STEPS]
    if short:
        yield (
            f"Its TD3 targets are short-trained ({_values(short)} steps, against "
            f"{FULL_TD3_STEPS:,} in the paper "
            "profile), so they are not experts, and their values and errors are not on the chapter's scale."
        )
    if any(outcome.about.bandwidths for _, outcome in done):
        yield (
            "As in the chapter, the Fourier features' scale and bandwidth are fitted on D*, so "
            "they know which data is the target's."
        )
