"""Run the benchmark: `python run.py experiment=quick`. `python run.py --help` lists the keys."""

from pape.experiments.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
