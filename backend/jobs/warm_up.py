"""The warm-up job, which loads the default models before the first request."""

from whenwhy.backend.engines.protocols import Engine, EnginePool
from whenwhy.backend.methods import find_method
from whenwhy.backend.methods.base import ModelRole
from whenwhy.backend.methods.runner import MethodRequest, run_method
from whenwhy.backend.workspace.job_queue import Progress, ProgressReporter
from whenwhy.backend.workspace.models import registry
from whenwhy.backend.workspace.models.warm_up import WARM_UP_INPUTS
from whenwhy.backend.workspace.workspace import Workspace


def warm_up_models(workspace: Workspace, pool: EnginePool, report: ProgressReporter) -> None:
    """Run the default methods and discard their predictions.

    Only loading the models would leave lazy imports and the slow first forward pass to the user's first request.
    """

    def get_default_model(role: ModelRole) -> str:
        return registry.get_default_model(workspace, role, lambda: pool)

    def get_engine(model: str | None) -> Engine:
        return pool.get_engine(model or get_default_model("order"), report.report_loading)

    for task, item in WARM_UP_INPUTS.items():
        request = MethodRequest(
            find_method(task), get_engine=get_engine, get_default_model=get_default_model, batch_size=1
        )
        list(run_method(request, [item], on_progress=lambda _: report(Progress(message="Warming the models up"))))
