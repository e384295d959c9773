"""Student notebooks and answer keys, and which chapters a rebuild runs again."""

import nbformat
import pytest

from lhm_helpers.chapters import chapter_names, find_chapter
from lhm_helpers.report.notebook import load_notebook, tags
from tools import course, publish


@pytest.mark.parametrize("chapter", chapter_names())
def test_a_students_notebook_has_every_question_and_no_solution(chapter):
    solutions = [
        cell.source
        for cell in load_notebook(find_chapter(chapter), False, {}).cells
        if "solution" in tags(cell)
    ]
    sources = [cell.source for cell in course.student_notebook(chapter).cells]
    assert sources.count("# Your answer") == len(solutions) >= 4
    assert not set(solutions) & set(sources)
    assert any(f'study_file = "{chapter}/study.yml"' in source for source in sources)
    assert any("**A 90-minute path.**" in source for source in sources)


@pytest.mark.notebook
def test_each_seed_has_its_own_cohort_and_answers(tmp_path):
    for seed in (1, 2):
        course.make_course(tmp_path, seed, "joint")
    nbformat.validate(nbformat.read(tmp_path / "students" / "1" / "joint.ipynb", as_version=4))
    for name in ("students/{}/joint/one_marker.csv", "answers/{}/joint.html"):
        assert (tmp_path / name.format(1)).read_text() != (tmp_path / name.format(2)).read_text()
    assert (
        "Chance of death between years 6 and 10"
        in (tmp_path / "answers" / "1" / "joint.html").read_text()
    )


def test_a_chapters_inputs_are_its_own_code_and_data():
    calcium = {path.as_posix().rpartition("/lhm_helpers/")[2] for path in publish.inputs("calcium")}
    assert {"calcium/kernel.py", "chapters/calcium/study.py", "cohort/reading/read.py"} <= calcium
    assert any(name.endswith("data_synthetic/calcium/scans.csv") for name in calcium)
    assert not {"pooling/sweep.py", "joint/kernel.py", "composite/fit.py"} & calcium
