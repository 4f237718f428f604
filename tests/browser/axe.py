"""Accessibility, as axe-core checks it."""

from axe_playwright_python.sync_playwright import Axe


def list_serious_violations(page):
    """Return a line for each element with a serious or critical axe-core violation, shadow roots included."""
    violations = Axe().run(page).response["violations"]
    return [
        f"{rule['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for rule in violations
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
