"""The commands for a team of annotators."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.cli.shared import DatasetOption, JsonOption, WorkspaceOption
from whenwhy.backend.errors import format_count

if TYPE_CHECKING:
    from whenwhy.backend.workspace.users import User

commands = typer.Typer()
user_commands = typer.Typer(help="Give out, revoke and confirm personal access links.", no_args_is_help=True)
commands.add_typer(user_commands, name="users")
Name = Annotated[str, typer.Argument(metavar="NAME")]


@commands.command("agreement")
def print_agreement(dataset: DatasetOption, as_json: JsonOption = False, _: WorkspaceOption = None) -> None:
    """Show how far the annotators of a dataset agree, overall and pair by pair."""
    from whenwhy.backend.workspace.annotation.review import compute_dataset_agreement
    from whenwhy.backend.workspace.workspace import get_workspace

    agreement = compute_dataset_agreement(get_workspace(), dataset)
    if as_json:
        output.print_result(agreement.model_dump_json())
        return
    output.print_result(
        f"{format_count(agreement.documents, 'document')}, {format_count(len(agreement.annotators), 'annotator')}."
    )
    output.print_table(
        [
            {"metric": key, "value": f"{metric.value:.3f}", "95% interval": f"{metric.low:.3f} to {metric.high:.3f}"}
            for key, metric in agreement.metrics.items()
        ]
    )
    if len(agreement.pairs) > 1:
        output.print_result("")
        output.print_table(
            [
                {"pair": " and ".join(pair.annotators), "documents": pair.documents}
                | {key: f"{pair.metrics[key].value:.3f}" if key in pair.metrics else "" for key in agreement.metrics}
                for pair in agreement.pairs
            ]
        )


@user_commands.command("add")
def add_user(
    name: Name,
    curator: Annotated[bool, typer.Option("--curator", help="They may do everything, and not only annotate.")] = False,
    url: Annotated[str, typer.Option(metavar="ADDRESS", help="Where people reach the app.")] = "http://localhost:8501",
    _: WorkspaceOption = None,
) -> None:
    """Print a new person's link. It cannot be shown again."""
    from whenwhy.backend.workspace import users
    from whenwhy.backend.workspace.workspace import get_workspace

    had_links = users.are_links_required()
    output.print_result(f"{url.rstrip('/')}/?key={users.add_user(get_workspace(), name, curator=curator)}")
    output.print_note(
        f"Whoever has this link is {name}, so send it privately. Its key works at any address of this server."
    )
    if not had_links:
        output.print_note("From now on everyone needs a link. `whenwhy serve` prints and opens your own.")


@user_commands.command("revoke")
def revoke_link(name: Name, _: WorkspaceOption = None) -> None:
    """End a person's link at once. Their work stays."""
    from whenwhy.backend.workspace import users
    from whenwhy.backend.workspace.workspace import get_workspace

    users.revoke_link(get_workspace(), name)
    output.print_result(f"The link of {name} is revoked.")


@user_commands.command("confirm")
def confirm_links(names: Annotated[list[str], typer.Argument(metavar="NAME...")], _: WorkspaceOption = None) -> None:
    """Activate these people's links after restoring a backup."""
    from whenwhy.backend.workspace import users
    from whenwhy.backend.workspace.workspace import get_workspace

    users.confirm_links(get_workspace(), names)
    for name in names:
        output.print_result(f"The link of {name} is active.")


def _get_link_status(user: "User") -> str:
    if not user.digest:
        return "revoked"
    return "active" if user.confirmed else "unconfirmed"


@user_commands.command("list")
def list_users(as_json: JsonOption = False, _: WorkspaceOption = None) -> None:
    """List who has or had a link."""
    from whenwhy.backend.workspace import users
    from whenwhy.backend.workspace.workspace import get_workspace

    rows = [
        {"name": user.name, "role": "curator" if user.curator else "annotator", "link": _get_link_status(user)}
        for user in users.list_users(get_workspace())
    ]
    if as_json:
        output.print_result(json.dumps(rows))
    else:
        output.print_table(rows)
