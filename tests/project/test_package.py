"""What the project ships."""

import io
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from lhm_helpers.resources import resource
from lhm_helpers.synthetic import families
from tools.data import every_file


def loaded_by(statement):
    program = f"import sys; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_importing_the_package_loads_nothing_heavy():
    assert not {"numba", "pandas", "pymc", "matplotlib"} & loaded_by("import lhm_helpers")


def test_simulators_share_no_code_with_the_fits():
    ours = {
        name.split(".")[1]
        for name in loaded_by("import lhm_helpers.synthetic.files")
        if name.startswith("lhm_helpers.")
    }
    assert ours == {"caches", "synthetic"}


def test_the_synthetic_files_are_what_the_simulators_make():
    for stored, text in every_file().items():
        if stored.suffix == ".csv":
            pd.testing.assert_frame_equal(
                pd.read_csv(stored), pd.read_csv(io.StringIO(text)), atol=2e-4
            )
        else:
            assert stored.read_text() == text


@pytest.mark.parametrize("seed", [0, 1])
def test_the_family_study_has_the_counts_of_table_3(seed):
    visits, people = families.simulate_families(seed)
    assert (people["family"].nunique(), len(people), people["died"].sum()) == (555, 3462, 1245)
    assert np.bincount(visits["time"] > 0).tolist() == [3142, 1924]
    assert (visits["time"] < visits["id"].map(people.set_index("id")["event_time"])).all()
    intensities = visits[list(families.SPECIES)]
    assert (intensities.skew() > 0.8).all()
    assert (intensities == 0).any(axis=None)


def test_no_folder_holds_more_than_twenty_files():
    for top in ("lhm_helpers", "tests", "tools"):
        files = [path for path in resource(top).rglob("*") if path.is_file()]
        counts = Counter(path.parent for path in files if "__pycache__" not in path.parts)
        assert {folder: count for folder, count in counts.items() if count > 20} == {}
