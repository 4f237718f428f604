"""Two annotators and a curator on one server, and the access control between them."""

import json
import sys
from contextlib import suppress
from itertools import pairwise

import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from tests.browser.driver import AppServer, PageDriver
from tests.support.samples import FLOOD, format_links, make_document
from whenwhy.backend.workspace.annotation import tasks
from whenwhy.backend.workspace.documents import find_document


@pytest.fixture
def open_session(browser, cli, home):
    """Return a function that opens a separate browser context with a user's access link."""
    cli("serve", "--host", "0.0.0.0", fails="whenwhy users add")
    keys = {
        name: cli("users", "add", name, *options).out.strip().split("=")[1]
        for name, options in (("curator", ["--curator"]), ("one", []), ("two", []))
    }
    server = AppServer(home, (sys.executable, "-m", "whenwhy", "serve", "--public-host", "localhost")).start_server()
    contexts, page_errors = [], []

    def open_browser(name):
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 900}))
        contexts[-1].on("weberror", lambda event: page_errors.append(event.error))
        screen = PageDriver(contexts[-1].new_page(), server)
        screen.received_payloads = []
        screen.page.on(
            "websocket", lambda socket: socket.on("framereceived", lambda frame: screen.received_payloads.append(frame))
        )

        def record_response(request):
            with suppress(PlaywrightError):  # a navigation discards the bodies of the previous page's responses
                if request.method == "POST":
                    screen.received_payloads.append(request.response().body())

        screen.page.on("requestfinished", record_response)
        return screen.open_path(key=keys.get(name, name))

    assert not any(key.encode() in file.read_bytes() for key in keys.values() for file in home.glob("whenwhy.db*"))
    yield open_browser
    for context in contexts:
        context.close()
    server.stop_server()
    assert not page_errors


def answer_questions(screen, order):
    """Answer the guided questions by keyboard, according to the total order `order`."""
    screen.press_keys("q")
    prompt = screen.page.locator(".prompt")
    expect(prompt).to_contain_text("still open")
    while "Nothing is left" not in (prompt_text := prompt.inner_text()):
        first, second = (prompt.get_by_role("button").nth(n).inner_text()[-2] for n in (0, 1))
        screen.press_keys("1" if order.index(first) < order.index(second) else "2")
        expect(prompt).not_to_have_text(prompt_text, use_inner_text=True)


def test_two_submissions_are_adjudicated_and_compared(import_documents, cli, open_session):
    import_documents(make_document("x", None, "abcd"), make_document("y", None, "ab"))
    import_documents(make_document("x", "a>b b>c c>d"), make_document("y", "a>b"), source="run:r")
    curator = open_session("curator").open_path("annotate")
    curator.get_button("New task").click()
    curator.select_option("Start from", "The proposals of r")
    curator.page.get_by_role("spinbutton", name="Annotators for each document").fill("2")
    curator.page.get_by_role("textbox", name="Guidelines").fill("Compare <b>starts</b>.")
    curator.get_button("Create task").click()
    expect(curator.page.get_by_text("0 of 4 submitted")).to_be_visible()

    for name, order in (("one", "abcd"), ("two", "acbd")):
        screen = open_session(name)
        expect(screen.page.get_by_role("dialog")).to_contain_text("Compare <b>starts</b>.")
        screen.press_keys("Enter")
        answer_questions(screen, order)
        assert screen.list_links() == sorted(f"event {a} before event {b}" for a, b in pairwise(order))
        screen.get_button("Submit").dblclick()  # which must not submit the next document too
        expect(screen.page.locator(".counts")).to_have_text("1 submitted · 1 left")
        expect(screen.page.locator(".queue h2")).to_have_text("about y")
        screen.press_keys("Control+Enter")
        expect(screen.page.locator(".counts")).to_have_text("2 submitted · 0 left")
    screen.get_button("Back").click()
    expect(screen.page.locator(".saving")).to_have_text("✓ Submitted")
    screen.press_keys("f")
    screen.page.get_by_role("textbox").fill("*Too* short")
    screen.press_keys("Enter")
    expect(screen.page.locator(".flagged")).to_be_visible()
    screen.page.reload()
    expect(screen.page.locator(".flagged")).to_contain_text("*Too* short")

    curator.open_path("review")
    expect(curator.page.locator(".prompt")).to_contain_text("1 to settle")
    assert curator.list_links(".disputed") == ["event b before event c", "event c before event b"]
    curator.get_button("“event c” before “event b” (two)").click()
    expect(curator.page.locator(".prompt")).to_contain_text("Every difference is settled")
    curator.press_keys("Control+z")
    expect(curator.page.locator(".prompt")).to_contain_text("1 to settle")
    curator.press_keys("2")
    curator.submit_labels()
    orders = [
        format_links(cli("export", "--dataset", "d", "--labels", source).lines[0]["labels"]["temporal"])
        for source in ("gold", "annotator:one")
    ]
    assert orders[0] == "a>b a>c b>d c>b c>d" and len(orders[1].split()) == 3

    curator.get_button("History").click()
    curator.select_option("The state after", "one · submit")
    curator.get_button("Restore").click()
    expect(curator.page.locator('.link:not(.disputed)[aria-label^="event b before event c"]')).to_be_attached()
    curator.open_path("review", view="agreement")
    expect(curator.page.get_by_role("row", name="Order: closure F1")).to_contain_text("0.86")
    curator.open_path("review", view="annotators")
    expect(curator.page.get_by_role("row", name="two")).to_contain_text("50% (1 of 2)")


def test_access_is_restricted_by_role(import_documents, cli, open_session, workspace):
    import_documents(FLOOD)
    import_documents(FLOOD, source="run:secret-run")
    import_documents(make_document("x", "a>b"), dataset="secret-data")
    tasks.create_task(workspace, "secret-task", "d", tasks.TaskSettings(run="secret-run", people=("two",)))
    tasks.create_task(workspace, "blind", "d", tasks.TaskSettings(layers=("events", "temporal", "context", "answers")))
    blind_context_id, forbidden_context_id = (task.context_id for task in tasks.list_tasks(workspace))

    visitor = open_session("a-wrong-key")
    url, key = visitor.server.url, find_document(workspace, "d", "flood-1").key
    expect(visitor.page.get_by_text("needs a personal access link")).to_be_visible()
    for path in ("", "annotate", "data", "workbench/static/mount.js", "_stcore/host-config", "media/x"):
        assert visitor.page.request.get(f"{url}/{path}").status == 403
    assert visitor.page.request.post(f"{url}/workbench/edits", data={"document": key, "edits": []}).status == 403
    connect_script = """url => new Promise((done) =>
        Object.assign(new WebSocket(url), {onopen: () => done(true), onerror: () => done(false)}))"""
    assert not visitor.page.evaluate(connect_script, f"ws{url[4:]}/_stcore/stream")

    annotator = open_session("one")
    assert "key" not in annotator.page.url and "whenwhy_key" not in annotator.page.evaluate("document.cookie")
    for path in ("analyze", "review", "evaluate", "data", "models", "annotate", ""):
        annotator.open_path(path, task="secret-task", dataset="secret-data", run="secret-run", annotator="curator")
        expect(
            annotator.page.get_by_role("button", name="Annotate").or_(annotator.page.locator(".queue"))
        ).to_be_attached()
        assert not annotator.page.get_by_test_id("stTopNavLink").count()
    with annotator.page.expect_request("**/workbench/queue") as request:
        annotator.open_path()
    headers = {"Authorization": request.value.headers["authorization"]}

    # The whole document, without the mouse.
    expect(annotator.page.get_by_role("dialog")).to_be_visible()
    annotator.press_keys(
        "Enter", *["ArrowRight"] * 2, "e", *["ArrowRight"] * 2, "p", *["ArrowRight"] * 8, "e", "n", "y", "q"
    )
    expect(annotator.page.locator(".prompt")).to_contain_text("1 of 1 pair")
    payloads = b"".join(frame if isinstance(frame, bytes) else frame.encode() for frame in annotator.received_payloads)
    assert b"Leeds" in payloads and not any(
        word in payloads for word in (b'"before"', b'"enables"', b'"time"', b'"e1"', b"secret-data (", b"proposals of")
    )
    annotator.press_keys("1")
    expect(annotator.page.locator(".prompt")).to_contain_text("Nothing is left")
    annotator.press_keys("Control+Enter", "Enter")
    expect(annotator.page.locator(".end")).to_be_visible()
    labels = cli("export", "--dataset", "d", "--labels", "annotator:one").lines[0]["labels"]
    assert [item["text"] for item in (*labels["events"], *labels["context"])] == ["fell", "rose", "Leeds"]
    assert len(labels["temporal"]) == 1 and [answer["answer"] for answer in labels["answers"]] == ["no", "yes"]

    def post_to_route(route, screen=annotator, **body):
        return screen.page.request.post(
            f"{url}/workbench/{route}", headers=headers, data={"document": key, "edits": [], "action": "open"} | body
        )

    assert [
        post_to_route(route, desk=context_id).status
        for route in ("edits", "guide", "queue")
        for context_id in ("", "review 1")
    ] == [403] * 6
    assert (
        "view" not in post_to_route("edits", desk=forbidden_context_id).json()
        and post_to_route("queue", desk=forbidden_context_id).status == 400
    )
    assert "secret-run" not in json.dumps(
        post_to_route("edits", desk=blind_context_id, run="secret-run").json()["view"]
    )
    assert post_to_route("edits", open_session("two"), desk=blind_context_id).status == 403  # another's token

    curator = open_session("curator").open_path("annotate")
    curator.get_button("New task").click()
    curator.get_button("Create task").wait_for()
    curator.wait_until_idle()
    cli("users", "revoke", "one"), cli("users", "revoke", "curator")
    assert post_to_route("edits", desk=blind_context_id).status == 403
    with curator.page.expect_response(lambda response: response.status == 403):  # its socket is closed, and it asks why
        curator.get_button("Create task").click()
    assert len(tasks.list_tasks(workspace)) == 2
    assert [user["link"] for user in cli("users", "list", "--json").json] == ["revoked", "revoked", "active"]


def test_server_without_access_links_rejects_proxied_requests(screen):
    response = screen.page.request.get(screen.server.url, headers={"X-Forwarded-Proto": "https"})
    assert response.status == 403 and "--public-host" in response.text()
