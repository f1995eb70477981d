"""The arguments of `pape estimate`, `fit` and `backtest`, which keep nothing from one run to the next."""

from argparse import ArgumentParser, _SubParsersAction

from pape.cli import flags

_REQUIRED = "--label COLUMN --score COLUMN"


def add_commands(commands: _SubParsersAction) -> None:
    def add(name: str, purpose: str, usage: str) -> ArgumentParser:
        run = f"pape.cli.run_batch:{name}"
        command = flags.add_command(commands, name, purpose, f"REFERENCE {usage} [options]", run)
        flags.add_reference(command, may_be_saved=name == "estimate")
        flags.add_columns(command)
        return command

    estimate = add("estimate", "estimate metrics on each chunk of production", f"PRODUCTION... {_REQUIRED}")
    flags.add_production(estimate)
    flags.add_method(estimate)
    flags.add_chunking(estimate)
    flags.add_output(estimate, ".csv, .tsv, .json, .parquet, .html, .summary.json or .prom; may be repeated")
    flags.add_fail_on(estimate, ["alert", "new-alert", "cannot-tell", "data"])
    estimate.add_argument(
        "--fail-on-alert",
        action="append_const",
        const="alert",
        dest="fail_on",
        help="the same as --fail-on alert",
    )

    fit = add("fit", "save a monitor, to estimate on later batches", f"{_REQUIRED} --output FILE.pape")
    flags.add_method(fit)
    flags.add_output(fit, "a .pape file; it will contain reference rows", required=True)

    backtest = add("backtest", "compare the methods on the reference alone", _REQUIRED)
    add_flag = flags.add_metrics(backtest).add_argument
    add_flag("--methods", metavar="a,b", type=flags.keys, action="extend", help="default: all that apply")
    add_flag("--chunk-size", metavar="N", type=int, help="rows in a chunk (default: up to 2000)")
    add_flag(
        "--budgets",
        metavar="N,...",
        type=flags.counts,
        action="extend",
        help="labels a chunk to try the tracker with (default: 25,100)",
    )
    flags.add_output(backtest, ".csv, .tsv, .json or .parquet")
