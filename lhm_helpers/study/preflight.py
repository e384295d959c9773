"""`lhm check`: what a run would read and do, without fitting anything."""

from collections.abc import Iterator
from dataclasses import replace

from lhm_helpers.study.file import Study
from lhm_helpers.study.glance import glance
from lhm_helpers.study.small_groups import without_small_categories

_MOST_LISTED = 40


class Preflight:
    """`lines` gives each finding as it is reached, so those before a refusal are still seen."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.problems: list[str] = []

    def lines(self) -> Iterator[str]:
        study = self.study
        cohort = study.read()
        yield f"Read {', '.join(study.files)}."
        yield repr(cohort)

        yield "\nColumns"
        for role, heading in cohort.roles.items():
            yield f"  {heading}: as {role}"
        names = list(map(cohort.heading, study.variables))
        for name in names[:_MOST_LISTED]:
            yield f"  {name}: {glance(cohort.column(name), cohort.suspect.get(name, ()))}"
        if len(names) > _MOST_LISTED:
            yield f"  and {len(names) - _MOST_LISTED:,} more"
        if quantities := study.quantities(cohort):
            yield quantities

        study, cohort = without_small_categories(study, replace(cohort, notes=()))
        yield from cohort.notes
        skipped = study.skipped(cohort)
        facts, self.problems = study.support(cohort)
        yield "\nThe model"
        yield from (f"  {line}" for line in [*facts, *self.problems[:_MOST_LISTED]])

        yield "\nSections"
        for name in study.sections:
            yield f"  {name}: " + (
                f"skipped, as {skipped[name]}" if name in skipped else "will run"
            )
        if self.problems:
            yield f"\nNot ready: {len(self.problems):,} of the markers cannot be fitted."
        else:
            yield "\nReady to run. Only a run can show whether each fit converges."
