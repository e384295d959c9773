"""Fast, checked models for repeated health measurements.

Each public name loads its module on first use, which keeps `import lhm_helpers` quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lhm_helpers.errors import FitWarning, InputError

if TYPE_CHECKING:
    from lhm_helpers.calcium.fit import fit_calcium as fit_calcium
    from lhm_helpers.cohort.cohort import Cohort as Cohort
    from lhm_helpers.cohort.pool import pool_cohorts as pool_cohorts
    from lhm_helpers.cohort.reading.read import read_cohort as read_cohort
    from lhm_helpers.composite.fit import fit_composite as fit_composite
    from lhm_helpers.joint.bootstrap import bootstrap_markers as bootstrap_markers
    from lhm_helpers.joint.fit import fit_joint as fit_joint
    from lhm_helpers.joint.fit import fit_shared_effects as fit_shared_effects
    from lhm_helpers.joint.process.fit import fit_stochastic_process as fit_stochastic_process
    from lhm_helpers.joint.scan import scan_markers as scan_markers
    from lhm_helpers.pooling.fit import fit_pooled as fit_pooled
    from lhm_helpers.pooling.rubin import combine_imputations as combine_imputations
    from lhm_helpers.prediction.baselines import fit_baseline_cox as fit_baseline_cox
    from lhm_helpers.prediction.baselines import fit_landmark_cox as fit_landmark_cox
    from lhm_helpers.prediction.scoring import Scorer as Scorer
    from lhm_helpers.prediction.scoring import score_risks as score_risks
    from lhm_helpers.saved.file import load_model as load_model
    from lhm_helpers.saved.file import save_model as save_model
    from lhm_helpers.stroke.fit import fit_backward as fit_backward
    from lhm_helpers.tasks.cluster import use_scheduler as use_scheduler

_HOMES = {
    "Cohort": "cohort.cohort",
    "read_cohort": "cohort.read",
    "pool_cohorts": "cohort.pool",
    "use_scheduler": "cluster",
    "fit_joint": "joint.fit",
    "fit_shared_effects": "joint.fit",
    "fit_stochastic_process": "joint.process.fit",
    "scan_markers": "joint.scan",
    "bootstrap_markers": "joint.bootstrap",
    "fit_backward": "stroke.fit",
    "fit_calcium": "calcium.fit",
    "fit_composite": "composite.fit",
    "fit_pooled": "pooling.fit",
    "combine_imputations": "pooling.rubin",
    "fit_baseline_cox": "prediction.baselines",
    "fit_landmark_cox": "prediction.baselines",
    "Scorer": "prediction.scoring",
    "score_risks": "prediction.scoring",
    "save_model": "saved.file",
    "load_model": "saved.file",
}
__all__ = list(_HOMES)
__all__ += ["FitWarning", "InputError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
