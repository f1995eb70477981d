"""The `pape` command's arguments. Nothing heavy is imported until they are parsed, so help is instant."""

import argparse
import csv
import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pape.errors import InputError, MissingDependencyError

MISTAKE_STATUS = 2
INTERRUPTED_STATUS = 130

_EXAMPLES = """\
examples:
  pape estimate test.csv production.csv --label churned --score probability --output report.html
  pape backtest test.csv --label churned --score probability
  pape fit test.csv --label churned --score probability --output churn.pape
  pape estimate churn.pape today.csv --chunks 1 --fail-on-alert

exit status: 0 when done, 2 for a mistake in the arguments or files, 3 for an alert with --fail-on-alert"""


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # Users' names, in a terminal that lacks their letters.
    arguments = _parser().parse_args(argv)
    # A scheduler's SIGTERM then removes scratch files, as Ctrl-C does.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from pape.monitoring import commands

        return getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, MissingDependencyError, OSError) as error:
        print(f"pape: error: {error}", file=sys.stderr)
        return MISTAKE_STATUS
    except KeyboardInterrupt:
        print("pape: interrupted", file=sys.stderr)
        return INTERRUPTED_STATUS
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pape",
        description="Estimate a binary classifier's performance in production, without labels.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, purpose: str, reference: str, usage: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=purpose, description=f"{purpose.capitalize()}.", usage=usage, allow_abbrev=False
        )
        command.prog = f"pape {name}"
        command.add_argument("reference", metavar="REFERENCE", type=_path, help=reference)
        _add_columns(command)
        return command

    labelled = "labelled rows that the model was not trained on: CSV, TSV or Parquet"
    required = "--label COLUMN --score COLUMN"

    estimate = add_command(
        "estimate",
        "estimate metrics on each chunk of production",
        f"{labelled}; or a .pape file from pape fit",
        f"%(prog)s REFERENCE PRODUCTION {required} [options]",
    )
    estimate.add_argument(
        "production", metavar="PRODUCTION", type=_path, help="scored rows, with any labels that have arrived"
    )
    _add_method(estimate)
    _add_chunking(estimate)
    _add_output(estimate, ".csv, .tsv, .json, .parquet, or .html for a report; may be repeated")
    estimate.add_argument(
        "--fail-on-alert", action="store_true", help="exit with status 3 if there is an alert"
    )

    fit = add_command(
        "fit",
        "save a monitor, to estimate on later batches",
        labelled,
        f"%(prog)s REFERENCE {required} --output FILE.pape [options]",
    )
    _add_method(fit)
    _add_output(fit, "a .pape file; it will contain reference rows", required=True)

    backtest = add_command(
        "backtest",
        "compare the methods on the reference alone",
        labelled,
        f"%(prog)s REFERENCE {required} [options]",
    )
    _add_metrics(backtest).add_argument(
        "--methods", metavar="a,b", type=_keys, action="extend", help="default: all three"
    )
    backtest.add_argument("--chunk-size", metavar="N", type=int, help="rows in a chunk (default: up to 2000)")
    _add_output(backtest, ".csv, .tsv, .json or .parquet")
    return parser


def _add_columns(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("columns").add_argument
    add("--label", metavar="COLUMN", help="the true class")
    add("--score", metavar="COLUMN", help="the model's probability of the positive class")
    add("--prediction", metavar="COLUMN", help="the model's predicted class (default: score > 0.5)")
    add("--positive-label", metavar="VALUE", help="needed unless labels are like 0/1, true/false or yes/no")
    add_list = partial(add, metavar="a,b", type=_list, action="extend")
    add_list("--features", help="default: the rest, less ids, row numbers and dates")
    add_list("--categorical", help="features whose numbers are codes; text always is")
    add("--timestamp", metavar="COLUMN", help="the date or time of each production row")
    add("--segment", metavar="COLUMN", help="monitor each value of this column apart")


def _add_metrics(command: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = command.add_argument_group("estimates")
    add = group.add_argument
    add(
        "--metrics",
        metavar="a,b",
        type=_keys,
        action="extend",
        help="default: accuracy,f1,roc_auc; also precision, recall, specificity, balanced_accuracy, mcc, "
        "average_precision, confusion_matrix",
    )
    add(
        "--value-matrix",
        metavar="TN,FP,FN,TP",
        type=_matrix,
        help="each outcome's worth; adds business_value",
    )
    add("--confidence", metavar="P", type=float, help="of the intervals (default: 0.95)")
    add("--random-state", metavar="N", type=int, help="the seed (default: 0)")
    return group


def _add_method(command: argparse.ArgumentParser) -> None:
    add = _add_metrics(command).add_argument
    add("--method", metavar="NAME", help="doubly_robust (default), pape, or cbpe, which needs no features")
    add(
        "--limits",
        metavar="METRIC=X,...",
        type=_limits,
        action="extend",
        help="alert below these (default: 3 standard errors below the reference)",
    )


def _add_chunking(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("chunks")
    add = group.add_mutually_exclusive_group().add_argument
    add("--chunk-size", metavar="N", type=int, help="rows in a chunk (default: 2000)")
    add("--chunks", metavar="N", type=int, help="the number of equal chunks; 1 for the whole batch")
    add("--period", metavar="NAME", help="hour, day, week, month, quarter or year of --timestamp")
    group.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y, unix or unix_ms")


def _add_output(command: argparse.ArgumentParser, formats: str, required: bool = False) -> None:
    command.add_argument(
        "--output", metavar="FILE", type=_path, action="append", default=[], required=required, help=formats
    )


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _list(text: str) -> list[str]:
    """Names between commas. As in CSV, double quotes keep a comma inside a name."""
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def _keys(text: str) -> list[str]:
    return _list(text.lower())


def _matrix(text: str) -> list[list[float]]:
    try:
        tn, fp, fn, tp = map(float, _list(text))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected four numbers, such as 0,-1,-5,10, not {text!r}") from None
    return [[tn, fp], [fn, tp]]


def _limits(text: str) -> list[tuple[str, float]]:
    try:
        return [(name.strip(), float(limit)) for name, limit in (pair.split("=") for pair in _keys(text))]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected limits such as f1=0.8,roc_auc=0.9, not {text!r}"
        ) from None
