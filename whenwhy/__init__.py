"""WhenWhy's public API: what a user's own method needs. Everything below `whenwhy` is internal.

Each name is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from whenwhy.backend.engines.protocols import Reply, Request
    from whenwhy.backend.errors import UserError
    from whenwhy.backend.labels.predictions import Call, Prediction
    from whenwhy.backend.labels.schema import (
        Answer,
        CausalLink,
        Context,
        Document,
        Event,
        Labels,
        Question,
        TemporalLink,
    )
    from whenwhy.backend.methods.base import Item, Method, Options, Session, log_odds, record
    from whenwhy.backend.methods.order.scenario import require_events

__all__ = [
    "Answer",
    "Call",
    "CausalLink",
    "Context",
    "Document",
    "Event",
    "Item",
    "Labels",
    "Method",
    "Options",
    "Prediction",
    "Question",
    "Reply",
    "Request",
    "Session",
    "TemporalLink",
    "UserError",
    "log_odds",
    "record",
    "require_events",
]

_API_MODULES = (
    "errors",
    "labels.schema",
    "labels.predictions",
    "engines.protocols",
    "methods.base",
    "methods.order.scenario",
)

# In a checkout the subpackages are beside this directory. The symbolic links to them here serve only static analysis.
_ROOT = Path(__file__).parents[1]
if not Path(__file__).with_name("app.py").exists():
    __path__.insert(0, str(_ROOT))


def __getattr__(name: str) -> Any:
    """Import the public `name` from the first of `_API_MODULES` that has it."""
    if name not in __all__:
        raise AttributeError(f"module 'whenwhy' has no attribute '{name}'")
    modules = (import_module(f"whenwhy.backend.{module_name}") for module_name in _API_MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
