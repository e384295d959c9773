from . import checks as checks
from . import plain as plain
from .priors import Priors as Priors
