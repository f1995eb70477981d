"""A dry run's projection against the run's own CPU time, with one worker and an empty cache.

python benchmarks/dry_run_error.py KEY=VALUE ...
"""

import sys
import tempfile

from measuring import BENCH, measure

from pape.experiments import config
from pape.experiments.sweep.dry_run import projected_seconds
from pape.experiments.sweep.plan import Plan

with tempfile.TemporaryDirectory() as folder:
    overrides = [*sys.argv[1:], f"cache_dir={folder}", f"output_dir={folder}/out", "n_jobs=1"]
    projected = projected_seconds(Plan(config.load(overrides))).sum()
    measured = measure(*BENCH, *overrides).cpu
print(f"Projected {projected:,.0f} CPU s, measured {measured:,.0f}: a ratio of {projected / measured:.2f}")
