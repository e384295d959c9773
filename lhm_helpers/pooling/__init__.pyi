from . import checks as checks
from . import plain as plain
from .model import Priors as Priors
