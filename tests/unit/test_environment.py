"""`configure_environment`, in fresh interpreters, because libraries read their variables on import."""

import os
import subprocess
import sys

VARIABLES = (
    "GOMP_SPINCOUNT",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY",
    "LRU_CACHE_CAPACITY",
    "TRANSFORMERS_VERBOSITY",
    "HF_HUB_DISABLE_PROGRESS_BARS",
)


def run_script(script):
    environment = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_cli_configuration_silences_transformers():
    run_script("""
import sys
from whenwhy.backend.cli import configure_environment
assert not {"torch", "transformers", "huggingface_hub"} & sys.modules.keys()
configure_environment()
from transformers.utils import logging
assert logging.get_verbosity() == logging.ERROR and not logging.is_progress_bar_enabled()
""")


def test_importing_engines_configures_nothing():
    run_script(f"""
import os
import whenwhy.backend.engines.local.pool, whenwhy.backend.engines.remote.engine, whenwhy.backend.engines.router
import whenwhy.backend.environment
from transformers.utils import logging
assert not os.environ.keys() & set({VARIABLES})
assert logging.get_verbosity() == logging.WARNING and logging.is_progress_bar_enabled()
""")
