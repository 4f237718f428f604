"""The command that runs a method."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.cli.shared import DatasetOption, LimitOption, WorkspaceOption, parse_key_values, run_job
from whenwhy.backend.errors import UserError

commands = typer.Typer()


@commands.command("run")
def run_method(
    method: Annotated[
        str, typer.Argument(metavar="METHOD", help="Such as order/not, or a task for its default method.")
    ],
    dataset: DatasetOption,
    name: Annotated[
        str | None, typer.Option(metavar="RUN", help="Name the run, or go on with the run of this name.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help="A Hugging Face name or a folder.")] = None,
    source: Annotated[
        str | None, typer.Option("--input", metavar="SOURCE", help="Whose events and graphs to read [default: gold].")
    ] = None,
    limit: LimitOption = None,
    sample: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only a random sample of N documents, by --seed.")
    ] = None,
    whole_dataset: Annotated[bool, typer.Option("--all", help="Extend a limited run to every document.")] = False,
    seed: Annotated[int | None, typer.Option(metavar="N", help="[default: 0]")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A method's option; see `list methods`."),
    ] = None,
    prompts: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Your own templates; see `prompts`.")] = None,
    accepted_url: Annotated[
        str | None, typer.Option("--accept-url", metavar="URL", help="Resume on a server that has moved to this URL.")
    ] = None,
    _: WorkspaceOption = None,
) -> None:
    """Run a method over a dataset."""
    from whenwhy.backend.workspace.runs import runs
    from whenwhy.backend.workspace.workspace import get_workspace

    workspace = get_workspace()
    request = runs.RunRequest(method, parse_key_values(settings), model, seed, source, prompts)
    initial_name, job = runs.start_on_dataset(
        workspace,
        request,
        dataset,
        name=name,
        limit=limit,
        sample=sample,
        whole_dataset=whole_dataset,
        accepted_url=accepted_url,
        inline=True,
    )
    assert job.run_id
    try:
        error = run_job(workspace, job, None)
    except typer.Exit:
        if stopped_run := runs.get_run(workspace, job.run_id):
            output.print_note(f"To go on, repeat the command with --name {shlex.quote(stopped_run.name)}")
            raise
        error = None
    if error:
        if name is None:  # a named run keeps its request, so that a retry with only --name cannot use the defaults
            with suppress(OSError):
                runs.discard_if_empty(workspace, job.run_id)
        raise UserError(error)
    finished_run = runs.get_run(workspace, job.run_id)
    if finished_run is None:
        raise UserError(f"The run '{initial_name}' or its dataset was deleted while it was running.")
    output.print_result(f"{finished_run.name}: {runs.describe_counts(finished_run)}.")
    if finished_run.failed:
        output.print_note(f"The first failure: {runs.get_first_failure(workspace, finished_run.id)}")
