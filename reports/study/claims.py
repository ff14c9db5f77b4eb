"""A verdict on each of the chapter's claims for each task, by a count of the seeds that show it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import number
from shiftlab.reports.study import chapter
from shiftlab.reports.study.chapter import FQI
from shiftlab.reports.study.findings import HARM
from shiftlab.reports.study.oracle import CELL, median
from shiftlab.reports.study.results import Method, Study, task_title
from shiftlab.reports.study.tables import gap_to

MIN_SEEDS, AGREEMENT = 3, 0.8
BLOW_UP = 1000
MOST_RANDOM = chapter.RANDOM_MIXTURES[-1]
MIXED = (*chapter.RANDOM_MIXTURES[1:], *chapter.WEAKER_MIXTURES)


class NotRunError(LookupError):
    """The run lacks a fit that the claim is about."""


@dataclass(frozen=True)
class Evidence:
    """One task's fits. Each measure has a figure for each seed."""

    study: Study
    env: str

    def fits(self, method: Method, dataset: str, at_oracle: bool = True) -> pd.DataFrame:
        fits, key = self.study.fits, (self.env, *method, dataset)
        if key not in self.study.oracle:
            raise NotRunError(key)
        rows = self.study.oracle[key].rows if at_oracle else fits.groupby(CELL).indices[key]
        return fits.take(np.asarray(rows)).set_index("seed")

    def harm(self, method: Method, datasets: Sequence[str]) -> pd.Series[Any]:
        alone = self.fits(method, "target").rmse
        ratios = [_ratio(self.fits(method, dataset).rmse, alone) for dataset in datasets]
        return pd.Series({seed: median(each) for seed, each in pd.concat(ratios).groupby("seed")})

    def blow_up(self) -> pd.Series[Any]:
        fits = pd.concat(self.fits(FQI, dataset, at_oracle=False) for dataset in MIXED)
        worst = fits.rmse.where(fits.status == "unstable", 0).groupby("seed").max()
        return _ratio(worst, self.fits(FQI, "target").rmse)

    def ridge_effect(self) -> pd.Series[Any]:
        errors = self.fits(FQI, MOST_RANDOM, at_oracle=False).rmse.groupby("seed")
        return _ratio((errors.max() - errors.min())[errors.size() > 1], self.fits(FQI, "target").rmse)

    def failed_comparisons(self) -> pd.Series[Any]:
        failed = []
        for dataset in chapter.WEAKER_MIXTURES:
            errors = self.fits(FQI, dataset).start_rmse
            failed.append(
                errors >= [gap_to(self.study, self.env, dataset, [seed])[0] for seed in errors.index]
            )
        return pd.concat(failed).groupby("seed").sum()


def _ratio(mixed: pd.Series[Any], alone: pd.Series[Any]) -> pd.Series[Any]:
    """Two errors that are both infinite, or both 0, are alike."""
    mixed, alone = mixed.align(alone, join="inner")
    return (mixed / alone).fillna(1)


@dataclass(frozen=True)
class Claim:
    """A seed shows it where its measure is above the threshold."""

    name: str
    title: str
    measure: Callable[[Evidence], pd.Series[Any]]
    threshold: float = HARM
    unit: str = "×"


CLAIMS = (
    Claim("random", "Random data hurts FQI", lambda task: task.harm(FQI, [MOST_RANDOM])),
    Claim("weaker", "Weaker policies' data hurts", lambda task: task.harm(FQI, chapter.WEAKER_MIXTURES)),
    Claim("exponential", "Error can grow exponentially", Evidence.blow_up, BLOW_UP),
    Claim(
        "fourier", "Fourier features behave alike", lambda task: task.harm(chapter.FOURIER_FQI, [MOST_RANDOM])
    ),
    Claim("ridge", "λ matters under shift", Evidence.ridge_effect),
    Claim("ranking", "FQI mostly cannot rank the policies", Evidence.failed_comparisons, 2, " of 4"),
    Claim("lstd", "LSTD suffers too", lambda task: task.harm(chapter.LSTD, [MOST_RANDOM])),
)
RULE = (
    f"A claim holds if at least {AGREEMENT:.0%} of the seeds show it, and does not if as many do not. "
    f"Otherwise, or with under {MIN_SEEDS} seeds, it is inconclusive. Each cell counts the seeds that show "
    "it, and gives their median measure. Features are last_layer and λ is the oracle's, unless stated. "
    f"Random data, Fourier, LSTD: the RMSE with 2× random data is over {HARM}× that on D*. "
    "Weaker policies: the same, for the median of the four mixtures. "
    f"Exponential: at some λ and mixture the spectral radius is at least 1 and the RMSE over {BLOW_UP:,}× "
    f"that on D*. λ: the range of RMSE across λ with 2× random data is over {HARM}× the RMSE on D*. "
    "Ranking: the RMSE at the start states reaches the gap for at least 3 of the 4 weaker policies."
)


def verdict(showing: int, seeds: int) -> str:
    if seeds < MIN_SEEDS or max(showing, seeds - showing) / seeds < AGREEMENT:
        return "inconclusive"
    return "holds" if showing > seeds - showing else "does not"


def judged(study: Study) -> Iterator[dict[str, Any]]:
    for claim in CLAIMS:
        for env in study.envs:
            try:
                measures = claim.measure(Evidence(study, env))
            except NotRunError:
                continue
            if measures.empty:
                continue
            showing = int((measures > claim.threshold).sum())
            yield {
                "claim": claim.name,
                "env": env,
                "verdict": verdict(showing, len(measures)),
                "showing": showing,
                "seeds": len(measures),
                "threshold": claim.threshold,
                "median": median(measures),
                **{f"seed_{seed}": measure for seed, measure in measures.items()},
            }


def tables(study: Study) -> Iterator[Table]:
    found = {(each["claim"], each["env"]): each for each in judged(study)}

    def cell(claim: Claim, env: str) -> Cell:
        if not (each := found.get((claim.name, env))):
            return Cell("–")
        typical = number(each["median"]) if claim.unit == "×" else f"{each['median']:g}"
        return Cell(each["verdict"], f"{each['showing']}/{each['seeds']}; {typical}{claim.unit}")

    if found:
        rows = [Row([claim.title], [cell(claim, env) for env in study.envs]) for claim in CLAIMS]
        header = ["Claim", *map(task_title, study.envs)]
        yield Table("claims", "The chapter's claims", RULE, header, rows, pd.DataFrame(found.values()))
