"""`python benchmarks` runs every benchmark; `python benchmarks NAME...` runs some."""

import importlib
import sys

NAMES = "startup resampling risk_regression scale api batches bill rare_events records omop tiling main_study"
NAMES += " probes blind cluster open_models one_table features public_tables viewer"
NAMES += " wide_table notes expression conformal omics ordinal coverage_of_intervals coverage_of_risk power"
NAMES += " coverage_of_folds coverage_of_samples verdicts"
NAMES += " false_alarms false_stops"

for name in sys.argv[1:] or NAMES.split():
    print(f"\n# {name}", flush=True)
    importlib.import_module(name).main()
