"""What one visitor sent tells the next one nothing, not even by the speed of an answer."""

import os
import pickle
import shutil

import gradio_client
import httpx
import pytest
from playwright.sync_api import expect

from handler import EndpointHandler
from inference.limits import Limits
from inference.serving.pool import ModelPool
from inference.serving.run import Run, Service
from tests.browser.actions import export, heatmap_text, press, score, score_files, send, set_slider
from tests.helpers import Passes
from tests.models.http.test_access import KEY, log_in
from token_surprise.server import Credentials

SECRET = "Rain fell all night. The owls hunt by the river, and three green boats sail home. " * 2


def tokens_read(passes, ask):
    passes.pieces.clear()
    ask()
    return sum(chunk.count for chunks in passes.pieces for chunk in chunks)


@pytest.mark.parametrize(
    ("headers", "fields"),
    [
        ({"X-Forwarded-For": "192.0.2.7"}, {}),
        ({"Authorization": "Bearer another"}, {}),
        ({}, {"user": "another"}),
        ({}, {"prompt_cache_key": "another"}),
    ],
)
def test_a_client_reuses_only_its_own_prefixes(headers, fields, model, small_address, monkeypatch):
    passes, body = Passes(model, monkeypatch), {"prompt": SECRET, "max_tokens": 1}

    def read(headers, fields):
        url = f"{small_address}v1/completions"
        return tokens_read(passes, lambda: httpx.post(url, json=body | fields, headers=headers))

    whole = read({}, {})
    assert [read({}, {}), read(headers, fields), read(headers, fields)] == [1, whole, 1]
    assert read({}, {}) == 1 < whole


def test_visitors_at_one_address_share_no_prefix(model, small_address, visit, monkeypatch):
    passes = Passes(model, monkeypatch)
    first, second = visit(small_address), visit(small_address)
    whole = tokens_read(passes, lambda: score(first, SECRET))
    assert tokens_read(passes, lambda: score(second, SECRET)) == whole > 30
    assert tokens_read(passes, lambda: score(first, f"{SECRET}Owls")) < 10
    for _ in range(2):
        client = gradio_client.Client(small_address, verbose=False)
        assert tokens_read(passes, lambda c=client: c.predict(SECRET, api_name="/score")) == whole


def test_a_zero_gpu_worker_tells_the_visitors_apart(model):
    service = Service(ModelPool.holding(model), Limits())
    copies = [pickle.loads(pickle.dumps(Run(service, each).cancel)) for each in ("a", "b", "a")]
    salts = [each.cache_salt for each in copies]
    assert salts[0] == salts[2] != salts[1]


def test_an_endpoints_callers_share_no_prefix(tiny_folder, monkeypatch):
    handler = EndpointHandler(tiny_folder())
    passes, body = Passes(handler.model, monkeypatch), {"inputs": SECRET}
    body["parameters"] = {"task": "surprise"}
    assert tokens_read(passes, lambda: handler(body)) == tokens_read(passes, lambda: handler(body))


@pytest.fixture(scope="module")
def locked(serve, served):
    return serve(served[0], credentials=Credentials(key=KEY))


def stored_results(serve, address):
    return len(os.listdir(serve.at(address).service.result_store.folder.name))


def test_signing_out_leaves_no_file_result_or_draft(locked, serve, visit, tmp_path):
    log_in(neighbour := visit(locked), KEY)
    score(neighbour, "The neighbour's text")
    expect(neighbour.locator(".next-bars:not(.empty)")).to_be_visible()  # they are stored too
    theirs = stored_results(serve, locked)

    log_in(page := visit(locked), KEY)
    page.get_by_label("Message", exact=True).fill("A private draft")
    score(page, "A private text")
    score_files(page, {"private.csv": b"text\nA private row\n"})
    second_tab = page.context.new_page()
    second_tab.goto(locked)
    score(second_tab, "Another private text")
    expect(second_tab.locator(".next-bars:not(.empty)")).to_be_visible()
    press(page, "Sign out")
    for tab in (page, second_tab):
        expect(tab.get_by_role("button", name="Login")).to_be_visible()
        assert tab.evaluate("sessionStorage.length") == 0
    assert stored_results(serve, locked) == theirs
    assert "private" not in str(page.context.storage_state(indexed_db=True))

    log_in(page, KEY)
    expect(page.get_by_label("Message", exact=True)).to_have_value("")
    page.get_by_role("tab", name="Files").click()
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    assert "private" not in page.locator("body").text_content()
    assert "neighbour" in export(neighbour, "JSON", tmp_path).read_text()


def test_a_request_that_was_queued_at_sign_out_stores_nothing(locked, serve, visit, monkeypatch):
    store = serve.at(locked).service.result_store
    new_results, before = store.new_results, stored_results(serve, locked)

    def sign_out_first(visitor, tab, login):
        store.remove_all_of(login)
        return new_results(visitor, tab, login)

    log_in(page := visit(locked), KEY)
    monkeypatch.setattr(store, "new_results", sign_out_first)
    score(page, "A private text", state="failed")
    assert stored_results(serve, locked) == before


def test_signing_out_asks_about_saved_chats(locked, visit):
    log_in(page := visit(locked), KEY)
    set_slider(page, "Length", 2)
    send(page, "A private question")
    saved = page.locator(".saved option", has_text="A private question")
    expect(saved).to_have_count(1)
    press(page, "Sign out")
    expect(page.get_by_role("dialog")).to_contain_text("1 saved chat")
    press(page, "Stay signed in")
    expect(page.get_by_role("dialog")).to_be_hidden()
    press(page, "Sign out")
    press(page, "Keep and sign out")
    log_in(page, KEY)
    expect(saved).to_have_count(1)
    press(page, "Sign out")
    press(page, "Delete and sign out")
    expect(page.get_by_role("button", name="Login")).to_be_visible()
    assert "private" not in str(page.context.storage_state(indexed_db=True))


def test_a_removed_temporary_folder_is_made_again(serve, tiny, visit, tmp_path):
    page = visit(address := serve(tiny))
    score(page, "Owls hunt.")
    shutil.rmtree(serve.at(address).service.result_store.folder.name)
    press(page, "JSON")
    expect(page.get_by_text("The server no longer has these results")).to_be_visible()
    score(page, "Rain fell.")
    assert heatmap_text(page) in export(page, "JSON", tmp_path).read_text()
