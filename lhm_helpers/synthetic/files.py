"""Each chapter's synthetic files, as text by name, from a seed and a number of people.

Without a number, they are as large as the book's.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from math import ceil

import numpy as np
import pandas as pd

from lhm_helpers.synthetic import ageing, calcium, elders, families, lifespan
from lhm_helpers.synthetic.one_marker import OneMarker
from lhm_helpers.synthetic.process import Process


def _texts(
    tables: dict[str, pd.DataFrame], seed: int, truth: Mapping[str, object]
) -> dict[str, str]:
    csv = {"index": False, "lineterminator": "\n", "float_format": "%.10g"}
    texts = {f"{name}.csv": table.to_csv(**csv) for name, table in tables.items()}
    return texts | {"truth.json": json.dumps({"seed": seed, **truth}, indent=1) + "\n"}


def _first(visits: pd.DataFrame, people: int, rng: np.random.Generator, *keys: str) -> pd.DataFrame:
    """The visits of this many of the people, chosen at random."""
    person = visits.groupby(list(keys), sort=False).ngroup()
    return visits[person.isin(rng.permutation(person.max() + 1)[:people])]


def joint_files(seed: int, people: int | None) -> dict[str, str]:
    truth: dict[str, object] = {
        "visits": families.SETTINGS | {"tuned_log_hazard_ratios": families.SPECIES}
    }
    rng = np.random.default_rng(seed)
    visits, facts = families.simulate_families(rng)
    if people is None:
        others = {
            "one_marker": OneMarker().simulate(seed).drop(columns="family"),
            "process": Process().simulate(seed),
        }
        truth |= {"one_marker": asdict(OneMarker()), "process": asdict(Process())}
        return _texts({"visits": visits, "people": facts} | others, seed, truth)
    studies = [(visits, facts)] + [
        families.simulate_families(rng) for _ in range(people // len(facts))
    ]
    ids, kin = facts["id"].max(), facts["family"].max()
    visits = pd.concat(each.assign(id=each["id"] + k * ids) for k, (each, _) in enumerate(studies))
    facts = pd.concat(
        each.assign(id=each["id"] + k * ids, family=each["family"] + k * kin)
        for k, (_, each) in enumerate(studies)
    )
    facts = facts.sort_values(["family", "id"]).head(people)
    return _texts({"visits": visits[visits["id"].isin(facts["id"])], "people": facts}, seed, truth)


def stroke_files(seed: int, people: int | None) -> dict[str, str]:
    truth = {
        "strokes_by_year": elders.STROKES,
        "without_a_stroke": elders.SPARED,
        "correlation_between_waves": elders.STABILITY,
        "related_to_stroke": ["age", "cigarettes", *elders.NUMERIC, *elders.GRADED],
        "unrelated": f"item_1 to item_{elders.UNRELATED}",
    }
    rng, usual = np.random.default_rng(seed), sum(elders.STROKES.values()) + elders.SPARED
    visits = elders.simulate_elders(rng, ceil((people or usual) / usual))
    return _texts({"visits": _first(visits, people or usual, rng, "id")}, seed, truth)


def calcium_files(seed: int, people: int | None) -> dict[str, str]:
    settings = replace(calcium.CLINIC, people=people or calcium.CLINIC.people)
    scans, onsets = settings.simulate(seed)
    scans["cac"] = scans["cac"].map("{:.4g}".format)
    return _texts({"scans": scans, "people": onsets.round(2)}, seed, asdict(settings))


def composite_files(seed: int, people: int | None) -> dict[str, str]:
    return _texts(
        {"visits": ageing.Ageing(people or ageing.Ageing.people).simulate(seed)},
        seed,
        ageing.settings(),
    )


def pooling_files(seed: int, people: int | None) -> dict[str, str]:
    women = sum(source.people[1] for source in lifespan.SOURCES.values())
    # Each cohort's size is rounded, so a few spare people are made and dropped.
    settings, rng = (
        lifespan.Lifespan(fraction=(people + 4) / women if people else 0.04),
        np.random.default_rng(seed),
    )
    visits = _first(settings.simulate(rng), people or women, rng, "cohort", "id")
    return _texts({"visits": visits}, seed, asdict(settings) | lifespan.settings())
