"""One person, alone in a category, a stratum and a study, and the search for them in a run."""

import json
import re

import numpy as np
import pandas as pd

# It sorts first, so it would be the reference.
ALONE = "Aardvark"
NUMBER = r"\d+\.\d+|\d+"


def planted(ids, person):
    """Columns in which this person is alone: two of categories, and one of zeros and ones."""
    alone = np.asarray(ids == person)
    return {
        "Site": np.where(alone, ALONE, np.array(["East", "West"])[ids % 2]),
        "Wing": np.where(alone, ALONE, np.array(["Left", "Right"])[ids // 2 % 2]),
        "Flag": alone.astype(int),
    }


def public_text(out):
    """The text of each file outside `individual`, without the images and the code."""
    texts = {path.name: path.read_text() for path in (out / "tables").glob("*.csv")}
    texts |= {path.name: path.read_text() for path in out.glob("*.json")}
    texts["report.html"] = (out / "report.html").read_text()
    for path in out.glob("*.ipynb"):
        cells = json.loads(path.read_text())["cells"]
        texts[path.name] = json.dumps([cell.get("outputs") for cell in cells])
    return {name: re.sub("base64,[A-Za-z0-9+/=]*", "", text) for name, text in texts.items()}


def assert_private(out, secrets):
    """No file has any of these numbers, to four figures or more, or a result for the person."""
    spellings = {float(f"{abs(value):.{digits}g}") for value in secrets for digits in range(4, 18)}
    # One that ends in a zero is a round number, which may turn up by chance.
    spellings = {value for value in spellings if float(f"{value:.3g}") != value}
    assert spellings
    for name, text in public_text(out).items():
        found = set(map(float, re.findall(NUMBER, text.replace(",", " ")))) & spellings
        assert not found, name
        assert name != "model.json" or not re.search(f"{ALONE}|Flag", text)

    for path in (out / "tables").glob("*.csv"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False).drop(
            columns="notes", errors="ignore"
        )
        about = table.apply(lambda cells: cells.str.contains(f"{ALONE}|Flag")).any(axis="columns")
        rows = table[about].drop(columns=["people", "People", "age"], errors="ignore")
        assert not rows.stack().str.contains(r"\d").any(), path.name
        assert rows.empty or set(rows["status"]) == {"withheld"}, path.name
        for heading in table.filter(like=ALONE):
            assert set(table[heading][1:]) == {"withheld"}, path.name

    page = public_text(out)["report.html"]
    for row in re.findall("<tr>(.*?)</tr>", page):
        if re.search(f"<td[^>]*>[^<]*{ALONE}", row):
            assert "withheld" in row
            assert set(re.findall(NUMBER, row)) <= {"1"}, row
    assert f"fewer than ten people have each of: {ALONE}" in page
    assert "Flag&#x27; is left out" in page
