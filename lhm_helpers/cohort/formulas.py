"""Parsing one side of a formula, and saying what to write where R's spelling would mislead."""

import ast
import keyword
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize
from formulaic.transforms import TRANSFORMS

from lhm_helpers.cohort.knots import spline
from lhm_helpers.errors import InputError

FUNCTIONS = {"spline": spline, "sqrt": np.sqrt}
_KNOWN = {*TRANSFORMS, *FUNCTIONS}
_FOR_R = {"ns": "spline(x, df)", "factor": "C(x)", "as.factor": "C(x)"}
_QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
_DOTTED = re.compile(rf"{_QUOTED}|(?<![\w.])([^\W\d]\w*)\.([\w.]+)(?![\w.]|\s*\()")


def variables(factors: Iterable[Any]) -> set[str]:
    """The names of the columns that some factors use."""
    # formulaic's own required_variables misses the arguments of transforms such as center(age).
    names = set()
    for factor in factors:
        if factor.eval_method.value == "lookup":
            names.add(factor.expr)
        elif factor.eval_method.value == "python":
            code = ast.parse(re.sub("`[^`]*`", "None", factor.expr).strip())
            names |= {node.id for node in ast.walk(code) if isinstance(node, ast.Name)} - _KNOWN
            names |= set(re.findall("`([^`]*)`", factor.expr))
    return names


@lru_cache(maxsize=256)
def parse_terms(text: str) -> SimpleFormula:
    """The terms in a text. All callers share the result, so none may change it."""
    quoted = _DOTTED.sub(_as_one_name, text)
    try:
        _refuse_unknown_functions(quoted)
        _refuse_lost_powers(quoted)
        parsed = Formula(quoted)
    except (FormulaicError, SyntaxError, InputError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Cannot read the formula {text!r}: {cause}") from None
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f"Write {text!r} as terms joined by +, without ~ or |.")
    return parsed


def _as_one_name(found: re.Match[str]) -> str:
    """alk.phos is a column, and goes in backticks. np.pi is not."""
    owner, attribute = found.groups()
    if owner is None or (owner in TRANSFORMS and hasattr(TRANSFORMS[owner], attribute)):
        return found[0]
    return f"`{found[0]}`"


def _refuse_unknown_functions(text: str) -> None:
    for name in re.findall(r"(?<![\w.])([^\W\d][\w.]*)\(", re.sub(_QUOTED, "``", text)):
        if name in _FOR_R:
            raise InputError(f"Write {_FOR_R[name]} in place of {name}().")
        if name not in _KNOWN and "." not in name and not keyword.iskeyword(name):
            advice = f"Write np.{name}()." if hasattr(np, name) else "Make it a column of the data."
            raise InputError(f"There is no function {name}(). {advice}")


def _refuse_lost_powers(text: str) -> None:
    """Among terms a power crosses them, so age^2 is just age. In code ^ is not a power at all."""
    tokens = list(tokenize(text))
    for place, token in enumerate(tokens):
        if _kind(token) == "python":
            mended = re.sub(rf"({_QUOTED})|\s*\^\s*", lambda found: found[1] or " ** ", token.token)
            if mended != token.token:
                raise InputError(f"A power is written with **, as in {mended}.")
        elif place and _kind(token) == "operator" and token.token.startswith(("^", "**")):
            base = _operand(tokens[:place])
            if not _are_several_terms(base):
                power = token.token.lstrip("^*") + "".join(map(_written, tokens[place + 1 :][:1]))
                raise InputError(
                    f"For a power, write I({''.join(map(_written, base))} ** {power})."
                )


def _kind(token: Any) -> str:
    return str(token.kind.value)


def _written(token: Any) -> str:
    needs_quotes = _kind(token) == "name" and not token.token.isidentifier()
    return f"`{token.token}`" if needs_quotes else str(token.token)


def _operand(tokens: list[Any]) -> list[Any]:
    """The last token, or the whole bracket that it closes."""
    depth = 0
    for place, token in reversed(list(enumerate(tokens))):
        if _kind(token) == "context":
            depth += 1 if token.token in ")]" else -1
        if depth == 0:
            return tokens[place:]
    return tokens


def _are_several_terms(tokens: list[Any]) -> bool:
    joins = any(_kind(token) == "operator" and token.token in "+*" for token in tokens)
    return joins and "value" not in map(_kind, tokens)
