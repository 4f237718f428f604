"""The commands that train models and choose the default."""

from typing import Annotated, Literal

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.cli.shared import WorkspaceOption, parse_key_values, run_job
from whenwhy.backend.errors import UserError

commands = typer.Typer()


@commands.command("train", context_settings={"allow_extra_args": True})
def train_model(
    context: typer.Context,
    task: Literal["context", "order"],
    datasets: Annotated[
        list[str], typer.Option("--dataset", metavar="NAME...", help="The datasets whose gold to use.")
    ],
    name: Annotated[
        str, typer.Option(metavar="MODEL", help="Name the new version, or go on with the one of this name.")
    ],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Such as preset=paper or epochs=3.")
    ] = None,
    _: WorkspaceOption = None,
) -> None:
    """Fine-tune the time and place model, or the order model, on gold, and compare it with the default."""
    from whenwhy.backend.training.trainers import TRAINERS
    from whenwhy.backend.workspace.models import versions
    from whenwhy.backend.workspace.workspace import get_workspace

    workspace = get_workspace()
    job = versions.start_training(
        workspace, name, [*datasets, *context.args], parse_key_values(settings), task=TRAINERS[task], inline=True
    )
    if error := run_job(workspace, job, name):
        raise UserError(error)
    version = next(version for version in versions.list_versions(workspace) if version.name == name)
    output.print_result(f"{name}: {version.summary}")
    output.print_table(version.table)
    output.print_result(version.verdict)
    action = f"make it {name}" if version.outcome == "better" else f"make it {name} anyway"
    output.print_note(f"The default has not changed. To {action}: whenwhy promote {name}")


@commands.command("promote")
def promote_model(model: Annotated[str, typer.Argument(metavar="MODEL")], _: WorkspaceOption = None) -> None:
    """Make a trained model the default for its task."""
    from whenwhy.backend.workspace.models import versions
    from whenwhy.backend.workspace.workspace import get_workspace

    versions.promote_version(get_workspace(), model)
    output.print_result(f"The default is {model}.")


@commands.command("rollback")
def roll_back_promotion(
    task: Annotated[Literal["context", "order"] | None, typer.Argument()] = None, _: WorkspaceOption = None
) -> None:
    """Undo the last promotion, of the given task or of either."""
    from whenwhy.backend.workspace.models import versions
    from whenwhy.backend.workspace.workspace import get_workspace

    output.print_result(f"The default is {versions.roll_back_promotion(get_workspace(), task)}.")


@commands.command("delete-model")
def delete_model(
    model: Annotated[str, typer.Argument(metavar="MODEL")],
    confirmed: Annotated[
        bool, typer.Option("--yes", help="Delete it. Without this, only list what it affects.")
    ] = False,
    _: WorkspaceOption = None,
) -> None:
    """Delete a trained version, unless it is a default or an unfinished run or training needs it."""
    from whenwhy.backend.workspace.models import deletion
    from whenwhy.backend.workspace.workspace import get_workspace

    workspace = get_workspace()
    for consequence in deletion.require_deletable(workspace, model).consequences:
        output.print_note(consequence)
    if not confirmed:
        raise UserError(f"Nothing was deleted. To delete '{model}' with its weights and data for good, add --yes.")
    deletion.delete_version(workspace, model)
    output.print_result(f"Deleted {model}.")
