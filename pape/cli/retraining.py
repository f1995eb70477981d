"""The arguments of `pape compare` and `pape thresholds`: which model to ship, and at which threshold."""

from argparse import _SubParsersAction

from pape.cli import flags


def add_commands(commands: _SubParsersAction) -> None:
    _add_compare(commands)
    _add_thresholds(commands)


def _add_compare(commands: _SubParsersAction) -> None:
    command = flags.add_command(
        commands,
        "compare",
        "say which of two models is better, from few labels",
        "ROWS --score COLUMN --challenger COLUMN [--id COLUMN] [--choose N] [--labels LABELS] [options]",
        "pape.cli.run_retraining:compare",
    )
    add = command.add_argument
    add(
        "rows",
        metavar="ROWS",
        nargs="+",
        help="rows that both models have scored, and neither was trained on",
    )
    add("--labels", metavar="LABELS", nargs="+", action="extend", help="tables with the id and label columns")
    add("--choose", metavar="N", type=int, help="name the N rows whose labels would tell most")
    add("--reference", metavar="TABLE", help="optional: other labelled rows that neither was trained on")
    flags.add_output(command, ".csv, .tsv, .json or .parquet: the differences or, with --choose, the ids")

    add = command.add_argument_group("columns").add_argument
    add(
        "--score", metavar="COLUMN", required=True, help="the old model's; a,b,c with a column for each class"
    )
    add("--challenger", metavar="COLUMN", required=True, help="the new model's scores, in the same way")
    add("--id", metavar="COLUMN", help="what names a row; needed by --choose and --labels")
    add("--label", metavar="COLUMN", help='default: the only other column of LABELS, or else "label"')
    add("--prediction", metavar="COLUMN", help="the old model's class (default: what the scores imply)")
    add("--challenger-prediction", metavar="COLUMN", help="the new model's class")
    flags.add_sample_weight(add)

    add = command.add_argument_group("the models").add_argument
    flags.add_problem(add)
    flags.add_scale(add)
    add("--challenger-threshold", metavar="P", type=float, help="the new model's (default: --threshold)")
    flags.add_metrics(command)


def _add_thresholds(commands: _SubParsersAction) -> None:
    command = flags.add_command(
        commands,
        "thresholds",
        "estimate a binary model's metrics at every threshold",
        "REFERENCE PRODUCTION... --label COLUMN --score COLUMN [--precision P | --recall P] [options]",
        "pape.cli.run_retraining:thresholds",
    )
    flags.add_reference(command, may_be_saved=True)
    flags.add_production(command)
    add = command.add_argument_group("a target").add_mutually_exclusive_group().add_argument
    add("--precision", metavar="P", type=float, help="name the lowest threshold that should reach this")
    add("--recall", metavar="P", type=float, help="name the highest threshold that should reach this")
    flags.add_columns(command)
    flags.add_method(command, metrics="precision,recall,f1,predicted_positive_rate", has_limits=False)
    flags.add_output(command, ".csv, .tsv, .json or .parquet; or a plot, .png, .svg or .pdf; may be repeated")
