"""The options and helpers that commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.errors import StorageError, UserError
from whenwhy.backend.workspace.kinds import JobState

if TYPE_CHECKING:
    from whenwhy.backend.workspace.job_queue import Job
    from whenwhy.backend.workspace.workspace import Workspace

COMMAND_CONTEXT = "whenwhy.command_context"
"""The key, in `Context.meta`, of the context of the innermost command that takes --workspace."""


def _select_workspace(context: typer.Context, directory: Path | None) -> None:
    """Apply `--workspace`, and record the command's `context` for the workspace creation policy."""
    context.meta[COMMAND_CONTEXT] = context
    if directory:
        os.environ["WHENWHY_HOME"] = str(directory.expanduser().resolve())


WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        callback=_select_workspace,
        help="The workspace folder [default: $WHENWHY_HOME, or your data directory].",
    ),
]
DatasetOption = Annotated[str, typer.Option(metavar="NAME", help="The dataset.")]
LimitOption = Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only the first N documents.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Port = Annotated[
    int | None, typer.Option(min=1, max=65535, metavar="N", help="[default: the first free one from 8501]")
]
Host = Annotated[str, typer.Option(metavar="H", help="The address to listen on.")]
PublicHost = Annotated[
    str | None, typer.Option(metavar="H", help="The host name of a proxy in front. Everyone then needs an access link.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]
Warm = Annotated[bool, typer.Option("--warm", help="Load the default models now, and not at the first click.")]
Scratch = Annotated[bool, typer.Option("--scratch", help="Work on a copy of the workspace, which is thrown away.")]
SOURCES = "reference, gold, gold:NAME (frozen), annotator:NAME or run:NAME."


def run_job(workspace: "Workspace", job: "Job", name: str | None) -> str | None:
    """Run a job in this process, and return its error if it has one. With a `name`, it can be resumed."""
    from whenwhy.backend.jobs.worker import Worker

    try:
        with output.show_progress() as on_progress:
            state, error = Worker(workspace).run_job(job, on_progress, output.print_note)
    except KeyboardInterrupt:
        state, error = JobState.CANCELLED, None
    except StorageError:
        if name:
            output.print_note(f"Stopped. Once the workspace can be written, repeat the command with --name {name}")
        raise
    if state == JobState.CANCELLED:
        output.print_note(f"Stopped. To go on, repeat the command with --name {name}" if name else "Stopped.")
        raise typer.Exit(130)
    return error


def parse_key_values(arguments: list[str] | None, option: str = "--set", metavar: str = "KEY=VALUE") -> dict[str, str]:
    """Parse `KEY=VALUE` arguments. `option` and `metavar` appear in the error for an argument that has no `=`."""
    values = {}
    for argument in arguments or ():
        key, separator, value = argument.partition("=")
        if not separator:
            raise UserError(f"{option} takes {metavar}, not '{argument}'.")
        values[key.strip()] = value.strip()
    return values
