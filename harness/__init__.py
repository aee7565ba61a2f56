"""Compare outcome predictors on cancer patients.

`__init__.pyi` lists the public names. Each loads on first use, so that `harness --help` imports neither polars nor a
plugin.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
