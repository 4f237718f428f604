"""The commands that score runs and freeze gold."""

from typing import Annotated

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.cli.shared import SOURCES, DatasetOption, JsonOption, WorkspaceOption
from whenwhy.backend.errors import format_count

commands = typer.Typer()
Against = Annotated[str, typer.Option(metavar="SOURCE", help=SOURCES)]


@commands.command("score")
def score_run(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    against: Against = "gold",
    as_json: JsonOption = False,
    _: WorkspaceOption = None,
) -> None:
    """Score a run's stored predictions. No model is needed."""
    from whenwhy.backend.cli.score_report import print_report, show_scoring_progress
    from whenwhy.backend.workspace.evaluation.scoring import evaluate_run
    from whenwhy.backend.workspace.workspace import get_workspace

    with show_scoring_progress() as on_progress:
        evaluation = evaluate_run(get_workspace(), run, against, watch=on_progress)
    print_report(evaluation, against, as_json=as_json)


@commands.command("compare")
def print_comparison(
    first: Annotated[str, typer.Argument(metavar="RUN")],
    second: Annotated[str, typer.Argument(metavar="RUN")],
    against: Against = "gold",
    as_json: JsonOption = False,
    _: WorkspaceOption = None,
) -> None:
    """Print the second run's scores minus the first's, on the items that they share."""
    from whenwhy.backend.cli.score_report import print_report, show_scoring_progress
    from whenwhy.backend.workspace.evaluation.scoring import compare_runs
    from whenwhy.backend.workspace.workspace import get_workspace

    with show_scoring_progress() as on_progress:
        evaluation = compare_runs(get_workspace(), first, second, against, on_progress)
    print_report(evaluation, against, as_json=as_json, difference=f"{second} minus {first}")


@commands.command("freeze")
def freeze_gold(
    name: Annotated[str, typer.Argument(metavar="NAME")], dataset: DatasetOption, _: WorkspaceOption = None
) -> None:
    """Keep a dataset's gold as it is now, as the source gold:NAME."""
    from whenwhy.backend.workspace.evaluation import frozen_gold
    from whenwhy.backend.workspace.workspace import get_workspace

    document_count = frozen_gold.freeze_gold(get_workspace(), dataset, name)
    output.print_result(f"gold:{name} holds the gold of {format_count(document_count, 'document')}.")
