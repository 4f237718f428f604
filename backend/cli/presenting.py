"""The commands that prepare a machine for a demo: `gallery`, `download` and `doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from whenwhy.backend.cli import output
from whenwhy.backend.cli.shared import JsonOption, WorkspaceOption, run_job
from whenwhy.backend.errors import UserError

commands = typer.Typer()


@commands.command("gallery")
def regenerate_gallery(
    names: Annotated[list[str] | None, typer.Argument(metavar="[EXAMPLE]...", help="[default: all]")] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="[default: the gallery's own]")
    ] = None,
) -> None:
    """Run the gallery's examples on the built-in default models, and store the output."""
    from tempfile import TemporaryDirectory

    from whenwhy.backend.atomic import write_file
    from whenwhy.backend.formats import jsonl
    from whenwhy.backend.gallery import OUTPUT_DIRECTORY, find_example, load_examples
    from whenwhy.backend.workspace.datasets.exporting import export_file
    from whenwhy.backend.workspace.datasets.importing import import_records
    from whenwhy.backend.workspace.kinds import SourceKind
    from whenwhy.backend.workspace.runs import runs
    from whenwhy.backend.workspace.sources import Source
    from whenwhy.backend.workspace.workspace import Workspace

    for example in [find_example(name) for name in names or load_examples()]:
        with TemporaryDirectory() as home:  # excludes the user's settings, prompts and trained models
            workspace, content = Workspace(Path(home)), b""
            import_records(workspace, [example.record], example.name, Source(SourceKind.REFERENCE))
            for method in example.methods:
                name, job = runs.start_on_dataset(workspace, runs.RunRequest(method), example.name, inline=True)
                if error := run_job(workspace, job, None):
                    raise UserError(error)
                content += export_file(workspace, example.name, source=f"run:{name}", warn=output.print_note).data
        path = (output_directory or OUTPUT_DIRECTORY) / f"{example.name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, content)
        output.print_result(str(path))
        remaining_errors = example.find_known_errors(jsonl.read(content.decode()))
        for known_error in example.mistakes:
            if known_error.why not in remaining_errors:
                statements = " and ".join(known_error.says)
                output.print_note(f"The output no longer says '{statements}', so that mistake is not shown.")


@commands.command("download")
def download_models(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="[default: every default model]")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say how much there is to download.")] = False,
    _: WorkspaceOption = None,
) -> None:
    """Download models now, and repair damaged ones, so that everything works with no network."""
    from whenwhy.backend.engines.download import fetch_model
    from whenwhy.backend.jobs.worker import Worker
    from whenwhy.backend.workspace.job_queue import Progress
    from whenwhy.backend.workspace.models import downloads
    from whenwhy.backend.workspace.workspace import get_workspace

    workspace = get_workspace()
    models = models or downloads.list_default_models(workspace, Worker(workspace).get_pool().get_default_model())
    downloads.require_known(workspace, models)
    if missing_models := downloads.find_missing_models(workspace, models):
        (output.print_result if dry_run else output.print_note)(
            f"To download: {downloads.describe_downloads(missing_models)}."
        )
        if dry_run:
            return
    with output.show_progress() as on_progress:
        for model in missing_models:
            fetch_model(
                model,
                lambda message, done, total: on_progress(Progress(message=message, done=done, total=total, unit="B")),
            )
    downloads.require_intact(workspace, models)
    remote_models = [model for model in models if workspace.config.get_server(model)]
    if local_models := [model for model in models if model not in remote_models]:
        output.print_result(f"Ready with no network: {', '.join(local_models)}.")
    if remote_models:
        output.print_note(f"On a server, so still in need of the network: {', '.join(remote_models)}.")


@commands.command("doctor")
def print_diagnostics(
    servers: Annotated[bool, typer.Option("--servers", help="Also send each server a few test prompts.")] = False,
    as_json: JsonOption = False,
    _: WorkspaceOption = None,
) -> None:
    """Say what hardware, engines and models there are, and what to do about any that are missing."""
    import json

    from whenwhy.backend.workspace.models.doctor import run_diagnostics
    from whenwhy.backend.workspace.workspace import get_workspace

    findings = list(run_diagnostics(get_workspace(), ask_servers=servers))
    if as_json:
        output.print_result(json.dumps([finding.model_dump() for finding in findings]))
    else:
        rows = [
            {
                "state": "broken" if finding.broken else "missing" if finding.remedy else "ok",
                "what": finding.topic,
                "found": ". ".join(filter(None, (finding.found.removesuffix("."), finding.remedy))),
            }
            for finding in findings
        ]
        output.print_table(rows)
    if any(finding.broken for finding in findings):
        raise typer.Exit(1)
