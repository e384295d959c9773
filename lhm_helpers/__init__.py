"""Fast, checked models for repeated health measurements.

`__init__.pyi` lists the public names. Each loads its module on first use, which keeps
`import lhm_helpers` quick.
"""

import lazy_loader

from lhm_helpers.caches import redirect_unwritable_caches

__version__ = "0.3.0"

redirect_unwritable_caches()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
