"""The benchmark harness. Its interface is `run.py`, `pape-bench` and `pape-report`."""
