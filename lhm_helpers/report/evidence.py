"""The book's page of every chapter's validation rows."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lhm_helpers.report.reference import markdown_table
from lhm_helpers.report.validation import Check

_KINDS = {
    "reference": (
        "Against other software, a separate calculation, or real outcomes",
        "We did not make the expected values by the method under test.",
    ),
    "paper": (
        "Against a published figure",
        "Only the calcium paper can be reproduced, because only its data is simulated.",
    ),
    "truth": (
        "Against simulated truth",
        "The simulators share no code with the fits. They do share most of their assumptions, "
        "so these rows cannot show that a model suits your data.",
    ),
    "calibration": (
        "Tuned to a paper",
        "These show that a synthetic cohort resembles the paper's. "
        "They prove nothing about a method.",
    ),
}


def evidence_page(runs: Mapping[str, Path]) -> str:
    """From each chapter's run folder."""
    rows = pd.concat(
        pd.read_csv(out / "tables" / "validation.csv").assign(chapter=name)
        for name, out in runs.items()
    )
    lines = [
        "# The evidence",
        "",
        "Each chapter ends in a table of checks, and a failed row stops the build. In this "
        f"build, {(rows['verdict'] == 'pass').sum()} "
        f"of the {len(rows)} pass. A row passes if our value is within its tolerance of "
        "the expected one. The chapter explains each.",
        "",
        "The tests add checks that need no page: each likelihood against a brute-force "
        "calculation, and each of our own samplers "
        "against PyMC. [The papers' tables and figures](counterparts) and "
        "[Speed](speed) have pages of their own.",
        "",
    ]
    for kind, (heading, meaning) in _KINDS.items():
        table = []
        for row in rows[rows["kind"] == kind].itertuples():
            rounded = Check(
                row.check, row.kind, row.expected, row.ours, row.tolerance, row.basis
            ).rounded
            numbers = [
                rounded(row.expected),
                rounded(row.ours),
                f"{rounded(row.tolerance)}: {row.basis}",
            ]
            table.append([f"[{row.chapter}](../notebooks/{row.chapter})", row.check, *numbers])
        lines += [
            f"## {heading}",
            "",
            meaning,
            "",
            *markdown_table(["Chapter", "Check", "Expected", "Ours", "Tolerance"], table),
        ]
    return "\n".join(lines)
