"""`python benchmarks` runs every benchmark; `python benchmarks NAME...` runs some."""

import importlib
import sys

for name in sys.argv[1:] or ["startup", "resampling", "scale", "api", "records", "tiling"]:
    print(f"\n# {name}", flush=True)
    importlib.import_module(name).main()
