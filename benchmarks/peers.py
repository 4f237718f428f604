"""Label Studio and Potato on the documents of benchmarks.editor: python -m benchmarks.peers LABEL_STUDIO POTATO

The arguments are their executables, each installed in an environment of its own. A save is the request that
the tool's own page sends, timed in the page and without any drawing, which favours the peer.
"""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import requests

from benchmarks.common import (
    format_latencies,
    make_chain_document,
    open_chromium_page,
    use_temporary_workspace,
    write_lines,
)

SIZES = (10, 100)
FETCH_SCRIPT = """async ([url, method, body]) => {
    const start = performance.now();
    const response = await fetch(url, {method, headers: {"Content-Type": "application/json"}, body});
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    return [performance.now() - start, text];
}"""


@contextmanager
def run_server(command, directory, **environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    no_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*command, "--port", port], cwd=directory, env=os.environ | environment, **no_output
    ) as process:
        url = f"http://127.0.0.1:{port}"
        try:
            for _ in range(300):
                assert process.poll() is None
                try:
                    requests.get(url, timeout=60)
                    break
                except requests.ConnectionError:
                    time.sleep(1)
            with open_chromium_page() as page:
                page.route(lambda address: not address.startswith(url), lambda route: route.abort())
                yield page, url
        finally:
            process.kill()


def send_request(page, path, body, method="POST"):
    return page.evaluate(FETCH_SCRIPT, [path, method, body and json.dumps(body)])


def print_latencies(name, size, page, address, ready_selector, save_annotation):
    load_times = []
    for _ in range(11):
        start = time.perf_counter()
        page.goto(address)
        page.locator(ready_selector).first.wait_for()
        load_times.append(1000 * (time.perf_counter() - start))
    saves = [page.wait_for_timeout(200) or save_annotation(n)[0] for n in range(30)]
    print(
        f"{name}, {size} events: page load {format_latencies(load_times[1:])}; save {format_latencies(saves)}",
        flush=True,
    )


def benchmark_label_studio(executable, directory):
    def build_task(document):
        labels = document["labels"]
        spans = [
            {"id": e["id"], "type": "labels", "from_name": "label", "to_name": "text"}
            | {"value": {"start": e["span"][0], "end": e["span"][1], "text": e["text"], "labels": ["event"]}}
            for e in labels["events"]
        ]
        links = [{"type": "relation", "from_id": k["source"], "to_id": k["target"]} for k in labels["temporal"]]
        return {"data": {"text": document["text"]}, "annotations": [{"result": spans + links}]}

    no_telemetry = {"COLLECT_ANALYTICS": "0", "LATEST_VERSION_CHECK": "0", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
    login = ["--username", "benchmark@example.org", "--password", "benchmark"]
    command = [executable, "start", "--no-browser", "--internal-host", "127.0.0.1", "--data-dir", directory, *login]
    with run_server(command, directory, **no_telemetry) as (page, url):
        page.goto(f"{url}/user/login/")
        page.fill("[name=email]", login[1])
        page.fill("[name=password]", login[3])
        with page.expect_navigation():
            page.keyboard.press("Enter")
        config = '<View><Labels name="label" toName="text"><Label value="event"/></Labels>'
        config += '<Text name="text" value="$text"/></View>'
        send_request(page, "/api/projects", {"title": "benchmark", "label_config": config})
        tasks = [build_task(make_chain_document(f"d{size}", size)) for size in SIZES]
        send_request(page, "/api/projects/1/import", tasks)
        for number, size in enumerate(SIZES, start=1):

            def save_annotation(_, number=number):
                return send_request(page, f"/api/annotations/{number}", tasks[number - 1]["annotations"][0], "PATCH")

            print_latencies(
                "Label Studio", size, page, f"{url}/projects/1/data?task={number}", ".htx-highlight", save_annotation
            )
        send_request(page, "/api/projects", {"title": "benchmark 2", "label_config": config})
        imported = send_request(
            page, "/api/projects/2/import", [build_task(make_chain_document(f"d{n}", 8)) for n in range(1000)]
        )[0]
        exported = send_request(page, "/api/projects/2/export?exportType=JSON", None, "GET")[0]
        print(f"Label Studio, already running, 1,000 documents: import {imported:.0f} ms, export {exported:.0f} ms")


def benchmark_potato(executable, directory, size):
    document = make_chain_document(f"d{size}", size)
    write_lines(directory / "data.jsonl", [{"id": name, "text": document["text"]} for name in "def"])
    schemes = [
        {"annotation_type": "span", "name": "events", "description": "Events", "labels": ["event"]},
        {"annotation_type": "span_link", "name": "order", "description": "Order", "span_schema": "events"}
        | {"link_types": [{"name": "before", "directed": True}]},
    ]
    config = {
        "annotation_task_name": "benchmark",
        "task_dir": ".",
        "assignment_strategy": "fixed_order",
        "host": "127.0.0.1",
        "output_annotation_dir": "out",
        "data_files": ["data.jsonl"],
        "item_properties": {"id_key": "id", "text_key": "text"},
        "user_config": {"allow_all_users": True, "users": []},
        "annotation_schemes": schemes,
    }
    (directory / "config.yaml").write_text(json.dumps(config))
    with run_server([executable, "start", "config.yaml"], directory) as (page, url):
        page.request.post(f"{url}/register", form={"email": "benchmark", "pass": "benchmark", "action": "signup"})
        page.goto(f"{url}/annotate")
        spans = [
            {"id": e["id"], "schema": "events", "name": "event", "title": "event", "value": e["text"]}
            | {"start": e["span"][0], "end": e["span"][1]}
            for e in document["labels"]["events"]
        ]
        links = [
            {"id": f"link{n}", "schema": "order", "link_type": "before", "direction": "directed"}
            | {"span_ids": [link["source"], link["target"]]}
            for n, link in enumerate(document["labels"]["temporal"])
        ]
        update = {"instance_id": "d", "annotations": {}}
        send_request(page, "/updateinstance", update | {"span_annotations": spans, "link_annotations": links})

        def save_annotation(n):
            return send_request(page, "/updateinstance", update | {"link_annotations": [links[n % len(links)]]})

        print_latencies("Potato", size, page, f"{url}/annotate", ".span-highlight-segment", save_annotation)


if __name__ == "__main__":
    for size in SIZES:
        with use_temporary_workspace() as directory:
            benchmark_potato(sys.argv[2], directory, size)
    with use_temporary_workspace() as directory:
        benchmark_label_studio(sys.argv[1], directory)
