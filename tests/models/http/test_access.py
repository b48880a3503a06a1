import re

import gradio_client
import httpx
import openai
import pytest
from playwright.sync_api import expect

from tests.browser.actions import heatmap_text, score
from tests.helpers import ROOT, Passes, user
from tests.models.http.conftest import openai_client
from token_surprise.server import Credentials

KEY = "sesame-7"
LOGIN = {"username": "ann", "password": KEY}
OPEN = {"/", "/health", "/login", "/login/", "/logout", "/gradio_api/startup-events"}


@pytest.fixture(scope="module", params=[{"key": KEY}, {"login": f"ann:{KEY}"}], ids=["key", "auth"])
def locked(request, serve, served):
    return serve(served[0], credentials=Credentials(**request.param)), request.param


def test_every_route_is_closed_but_health(locked, serve, tiny, monkeypatch):
    passes, (address, _) = Passes(tiny, monkeypatch), locked
    server = serve.at(address)
    described = [*server.app.openapi()["paths"], *server._api.openapi()["paths"]]
    paths = {re.sub("{.*?}", "x", path) for path in described}
    assert {"/gradio_api/queue/join", "/v1/score", "/metrics"} < paths
    paths |= {"/docs", "/openapi.json", "/gradio_api/results/x", "/v1/score/", "//v1/score"}
    with httpx.Client(headers={"Authorization": "Bearer wrong"}) as http:
        for path in paths - OPEN:
            for method in ("GET", "POST"):
                reply = http.request(method, address[:-1] + path, json={"text": "a", "data": ["a"]})
                assert reply.status_code == 401, (method, path)
        assert http.get(f"{address}health").status_code == 200
    assert len(passes) == 0


def test_clients_get_in_with_the_secret_alone(locked, tiny):
    address, given = locked
    (secret,), asked = given.values(), {"model": tiny.name, "messages": user("Hi"), "max_tokens": 1}
    assert openai_client(address, secret).chat.completions.create(**asked).choices
    for wrong in (secret[:-1], secret + "x", "ann:"):
        with pytest.raises(openai.AuthenticationError):
            openai_client(address, wrong).chat.completions.create(**asked)
    assert httpx.get(f"{address}metrics", auth=("ann", KEY)).status_code == 200
    assert httpx.get(f"{address}metrics", auth=("ann", "")).status_code == 401
    for way in ({"auth": ("ann", KEY)}, {"headers": {"Authorization": f"Bearer {secret}"}}):
        client = gradio_client.Client(address, verbose=False, **way)
        assert client.predict("Owls", api_name="/score")["text"] == "Owls"
    with pytest.raises(Exception, match="login"):
        gradio_client.Client(address, verbose=False)
    with pytest.raises(Exception, match="Invalid credentials"):
        gradio_client.Client(address, auth=("ann", "guess"), verbose=False)


def test_a_login_behind_tls_holds_inside_a_frame(locked):
    address = f"{locked[0]}login"
    plain, secure = (
        httpx.post(address, data=LOGIN, headers={"X-Forwarded-Proto": scheme}).headers["Set-Cookie"]
        for scheme in ("http", "https")
    )
    assert plain.partition("; ")[2] == "HttpOnly; Path=/; SameSite=lax"
    assert secure.partition("; ")[2] == "HttpOnly; Path=/; SameSite=none; Secure"


def log_in(page, password):
    page.get_by_label("username").fill("ann")
    page.get_by_label("password").fill(password)
    page.get_by_role("button", name="Login").click()


def test_the_login_page_says_what_it_takes(locked):
    address, given = locked
    html = httpx.get(address).text
    assert ("API key as the password" in html, KEY in html) == ("key" in given, False)


@pytest.mark.parametrize("locked", [{"key": KEY}], ids=["key"], indirect=True)
def test_a_visitor_logs_in_works_and_signs_out_alone(locked, visit):
    address, _ = locked
    log_in(page := visit(address), "guess")
    expect(page.get_by_role("alert")).to_contain_text("not right")
    log_in(page, KEY)
    score(page, "Owls hunt.")
    assert heatmap_text(page) == "Owls hunt."
    with page.expect_download():
        page.get_by_role("button", name="JSON").click()

    own = {each["name"]: each["value"] for each in page.context.cookies()}
    other = httpx.post(f"{address}login", data=LOGIN).cookies
    assert statuses(address, own, other) == [200, 200]
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("button", name="Login")).to_be_visible()
    assert statuses(address, own, other) == [401, 200]


def statuses(address, *jars):
    return [httpx.get(f"{address}v1/models", cookies=each).status_code for each in jars]


@pytest.mark.parametrize("path", ["logout", "logout/", "logout?all_session=true"])
def test_no_way_of_signing_out_reaches_another_visitor(locked, path):
    address, _ = locked
    mine, theirs = (httpx.post(f"{address}login", data=LOGIN).cookies for _ in range(2))
    httpx.get(address + path, cookies=mine, follow_redirects=True)
    assert statuses(address, mine, theirs) == [401, 200]


def test_a_page_without_a_login_offers_no_signing_out(served, visit):
    page = visit(served[1])
    expect(page.get_by_label("Model in use")).to_be_visible()
    expect(page.get_by_text("Sign out", exact=True)).to_be_hidden()


def test_no_file_can_be_read_or_left_through_the_server(http, serve):
    kept = serve.at(http.base_url).service.result_store.folder.name
    with open(f"{kept}/other", "w") as file:
        file.write("MIT License")
    for name in (
        ROOT / "LICENSE",
        "LICENSE",
        f"{kept}/other",
        "other",
        "..%2F" * 9 + str(ROOT / "LICENSE")[1:],
    ):
        for route in (
            "gradio_api/file=",
            "gradio_api/file/",
            "gradio_api/results/",
            "static/",
            "assets/",
            "docs/static/",
        ):
            reply = http.get(f"/{route}{name}", params={"format": "json"})
            assert (reply.is_success, "MIT License" in reply.text) == (False, False), (route, name)
    assert http.post("/gradio_api/upload", files={"files": b"text"}).status_code == 404


def test_another_sites_script_cannot_use_a_visitors_login(serve, served, visit):
    page = visit(served[1])  # another port is another origin
    address = serve(served[0], credentials=Credentials(key=KEY), origins=[served[1]])
    page.context.request.post(f"{address}login", form=LOGIN)
    script = "url => fetch(url, { credentials: 'include' }).then((a) => a.status, () => 'hidden')"
    with page.expect_request("**/v1/models"):
        assert page.evaluate(script, f"{address}v1/models") == "hidden"
    own = {each["name"]: each["value"] for each in page.context.cookies()}
    for headers in ({"Origin": served[1][:-1]}, {"Sec-Fetch-Site": "same-site"}):
        assert httpx.get(f"{address}v1/models", cookies=own, headers=headers).status_code == 401
    with page.expect_navigation() as followed:
        page.evaluate("url => { location.href = url; }", f"{address}v1/models")
    assert followed.value.status == 200
    assert page.evaluate(script, f"{address}v1/models") == 200
