"""The seeded cohorts in `data_synthetic`. Run as `python -m lhm_helpers.synthetic.files FOLDER`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from lhm_helpers.synthetic import ageing, calcium, elders, families, lifespan
from lhm_helpers.synthetic.one_marker import OneMarker
from lhm_helpers.synthetic.process import Process

SEED = 2025


def _texts(tables: dict[str, pd.DataFrame], truth: dict[str, object]) -> dict[str, str]:
    csv = {"index": False, "lineterminator": "\n", "float_format": "%.10g"}
    texts = {f"{name}.csv": table.to_csv(**csv) for name, table in tables.items()}
    return texts | {"truth.json": json.dumps({"seed": SEED} | truth, indent=1) + "\n"}


def every_file() -> dict[str, dict[str, str]]:
    """The text of each file, by chapter and name."""
    visits, people = families.simulate_families(SEED)
    joint = {
        "visits": visits,
        "people": people,
        "one_marker": OneMarker().simulate(SEED).drop(columns="family"),
        "process": Process().simulate(SEED),
    }
    joint_truth: dict[str, object] = {
        "visits": families.SETTINGS | {"tuned_log_hazard_ratios": families.SPECIES},
        "one_marker": asdict(OneMarker()),
        "process": asdict(Process()),
    }
    stroke_truth = {
        "strokes_by_year": elders.STROKES,
        "without_a_stroke": elders.SPARED,
        "correlation_between_waves": elders.STABILITY,
        "related_to_stroke": ["age", "cigarettes", *elders.NUMERIC, *elders.GRADED],
        "unrelated": f"item_1 to item_{elders.UNRELATED}",
    }
    scans, onsets = calcium.CLINIC.simulate(SEED)
    scans["cac"] = scans["cac"].map("{:.4g}".format)
    tests, women = ageing.Ageing().simulate(SEED), lifespan.Lifespan(fraction=0.04)
    return {
        "calcium": _texts({"scans": scans, "people": onsets.round(2)}, asdict(calcium.CLINIC)),
        "composite": _texts({"visits": tests}, ageing.settings()),
        "pooling": _texts({"visits": women.simulate(SEED)}, asdict(women) | lifespan.settings()),
        "joint": _texts(joint, joint_truth),
        "stroke": _texts({"visits": elders.simulate_elders(SEED)}, stroke_truth),
    }


if __name__ == "__main__":
    for chapter, texts in every_file().items():
        for name, text in texts.items():
            Path(sys.argv[1], chapter, name).write_text(text, encoding="utf-8")
