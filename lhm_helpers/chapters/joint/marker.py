"""One marker of a study, made ready for a model of its own."""

from dataclasses import replace

import numpy as np

from lhm_helpers.chapters.joint.study import JointStudy
from lhm_helpers.cohort.cohort import Cohort
from lhm_helpers.cohort.markers import Marker
from lhm_helpers.cohort.privacy import is_small
from lhm_helpers.cohort.sample import select
from lhm_helpers.errors import InputError
from lhm_helpers.joint.transforms import transformed
from lhm_helpers.study.small_groups import without_small_categories


def prepared(
    study: JointStudy, cohort: Cohort, marker: str, covariates: list[str]
) -> tuple[JointStudy, Cohort]:
    """The study and cohort with the marker transformed. The notes are of further mergers only.

    A category that is large in the cohort may be small among those who have this marker.
    """
    ready = replace(transformed(cohort, marker, study.transform), notes=())
    sample = select(ready, Marker(ready.heading(marker)), covariates)
    if is_small(len(sample.people)):
        raise InputError(
            f"Fewer than ten people have {marker!r}. Set `featured` to another marker."
        )
    return without_small_categories(study, ready, np.isin(ready.person, sample.position))
