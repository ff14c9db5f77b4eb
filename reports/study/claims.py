"""A verdict on each of the chapter's claims for each task, by a count of the seeds that show it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shiftlab.reports.render.layout import Cell, Row, Table
from shiftlab.reports.render.text import number
from shiftlab.reports.study import chapter
from shiftlab.reports.study.chapter import FQI
from shiftlab.reports.study.findings import HARM
from shiftlab.reports.study.oracle import median, positions, ratio
from shiftlab.reports.study.results import Method, Study, task_title
from shiftlab.reports.study.tables import gap_to

MIN_SEEDS, AGREEMENT = 3, 0.8
BLOW_UP = 1000
MOST_RANDOM = chapter.RANDOM_MIXTURES[-1]
MIXED = (*chapter.RANDOM_MIXTURES[1:], *chapter.WEAKER_MIXTURES)

type BySeed = Mapping[int, float]


class NotRunError(LookupError):
    """The run lacks a fit that the claim is about."""


@dataclass(frozen=True)
class Evidence:
    """One task's fits. Each measure has a figure for each seed."""

    study: Study
    env: str

    def by_seed(self, name: str, method: Method, dataset: str) -> BySeed:
        """A column of the fits at the oracle λ."""
        if not (cell := self.study.oracle.get((self.env, *method, dataset))):
            raise NotRunError(dataset)
        return dict(zip(*(self.study.column(each)[cell.rows] for each in ("seed", name)), strict=True))

    def at_every_ridge(self, datasets: Sequence[str]) -> dict[int, NDArray[Any]]:
        """Each seed's rows among FQI's fits."""
        keys = [(self.env, *FQI, dataset) for dataset in datasets]
        if not all(key in self.study.cells for key in keys):
            raise NotRunError(keys)
        rows = np.concatenate([self.study.cells[key] for key in keys])
        return {seed: rows[each] for seed, each in positions(self.study.column("seed")[rows]).items()}

    def over_target(self, method: Method, errors: BySeed) -> BySeed:
        alone = self.by_seed("rmse", method, "target")
        return {seed: float(ratio(error, alone[seed])) for seed, error in errors.items() if seed in alone}

    def harm(self, method: Method, datasets: Sequence[str]) -> BySeed:
        return _across(
            [self.over_target(method, self.by_seed("rmse", method, each)) for each in datasets], median
        )

    def blow_up(self) -> BySeed:
        errors = np.where(self.study.column("status") == "unstable", self.study.column("rmse"), 0)
        return self.over_target(
            FQI, {seed: errors[rows].max() for seed, rows in self.at_every_ridge(MIXED).items()}
        )

    def ridge_effect(self) -> BySeed:
        errors = {
            seed: self.study.column("rmse")[rows].tolist()
            for seed, rows in self.at_every_ridge([MOST_RANDOM]).items()
        }
        ranges = {seed: max(each) - min(each) for seed, each in errors.items() if len(each) > 1}
        # Where every λ overflows, none differs from another.
        return self.over_target(FQI, {seed: 0 if np.isnan(each) else each for seed, each in ranges.items()})

    def failed_comparisons(self) -> BySeed:
        failed = [
            {
                seed: int(error >= gap_to(self.study, self.env, dataset, [seed])[0])
                for seed, error in self.by_seed("start_rmse", FQI, dataset).items()
            }
            for dataset in chapter.WEAKER_MIXTURES
        ]
        return _across(failed, sum)


def _across(measures: Sequence[BySeed], combine: Callable[[list[float]], float]) -> BySeed:
    seeds = sorted({seed for each in measures for seed in each})
    return {seed: combine([each[seed] for each in measures if seed in each]) for seed in seeds}


@dataclass(frozen=True)
class Claim:
    """A seed shows it where its measure is above the threshold."""

    name: str
    title: str
    measure: Callable[[Evidence], BySeed]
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
            if not measures:
                continue
            showing = sum(each > claim.threshold for each in measures.values())
            yield {
                "claim": claim.name,
                "env": env,
                "verdict": verdict(showing, len(measures)),
                "showing": showing,
                "seeds": len(measures),
                "threshold": claim.threshold,
                "median": median(measures.values()),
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
