"""The output of `whenwhy list`."""

import json
from typing import Any

from whenwhy.backend.cli import output

Rows = list[dict[str, Any]]


def _list_dataset_rows() -> Rows:
    from whenwhy.backend.workspace.documents import get_dataset_sizes
    from whenwhy.backend.workspace.workspace import get_workspace

    return [{"name": name, "documents": size} for name, size in get_dataset_sizes(get_workspace()).items()]


def _list_run_rows() -> Rows:
    from whenwhy.backend.workspace.runs.runs import get_skip_reasons, list_runs
    from whenwhy.backend.workspace.workspace import get_workspace

    return [
        {
            "name": run.name,
            "dataset": run.dataset,
            "state": run.state,
            "predictions": run.predictions,
            "failed": run.failed,
            "skipped": run.skipped,
            "skip_reasons": get_skip_reasons(get_workspace(), run.id) if run.skipped else {},
            "limit": run.limit,
            "sample": run.sample_size,
        }
        | run.settings.model_dump(mode="json")
        for run in list_runs(get_workspace())
    ]


def _list_method_rows() -> Rows:
    from whenwhy.backend.methods import list_methods

    return [
        {
            "name": method.name,
            "default": method.default,
            "summary": method.summary,
            "options": method.options.model_json_schema().get("properties", {}),
        }
        for method in list_methods().values()
    ]


def _list_model_rows() -> Rows:
    from whenwhy.backend.workspace.models.registry import list_known_models
    from whenwhy.backend.workspace.workspace import get_workspace

    return [model.model_dump() for model in list_known_models(get_workspace())]


def print_listing(kind: str, *, as_json: bool) -> None:
    """Print the datasets, runs, methods or models, as `kind` selects."""
    rows = {
        "datasets": _list_dataset_rows,
        "runs": _list_run_rows,
        "methods": _list_method_rows,
        "models": _list_model_rows,
    }[kind]()
    if as_json:
        output.print_result(json.dumps(rows))
    elif not rows:
        output.print_note(f"There are no {kind} yet.")
    elif kind == "methods":
        for row in rows:
            output.print_result(f"{row['name']}{' (default)' if row['default'] else ''}: {row['summary']}")
            for key, option in row["options"].items():
                choices = f" ({', '.join(option['enum'])})" if "enum" in option else ""
                output.print_result(f"    {key}={json.dumps(option['default'])}  {option['description']}{choices}")
    else:
        hidden_columns = {"layers", "options", "revision", "engine", "seed", "input", "prompt_version", "skip_reasons"}
        output.print_table([{key: value for key, value in row.items() if key not in hidden_columns} for row in rows])
