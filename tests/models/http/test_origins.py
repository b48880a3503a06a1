"""Nobody else gets at the server by default: not by a public link, nor from another web page."""

import httpx
import pytest
from playwright.sync_api import expect
from starlette.datastructures import Headers

from inference.serving.pool import ModelPool
from tests.browser.actions import heatmap_text, score
from tests.helpers import Passes, free_port
from token_surprise.cli import App
from token_surprise.server.origins import is_from_another_origin, read_origin

OTHER = "https://other.example"
ASK = """(url) => fetch(url + "v1/score", {
  method: "POST", headers: { "Content-Type": "application/json" }, body: '{"text": "Owls"}',
}).then((answer) => answer.status, () => "refused")"""


@pytest.fixture
def start(tiny, monkeypatch):
    """Starts a server as the command line does, and gives its address."""
    monkeypatch.setattr(
        "token_surprise.cli.serve_command.ModelPool", lambda *_: ModelPool.holding(tiny)
    )
    monkeypatch.setenv("FORWARDED_ALLOW_IPS", "127.0.0.1")  # or a Space's would outlast the test
    pages = []

    def start(*flags):
        pages.append(page := App(flags).page)
        address = page.launch(server_port=free_port(), prevent_thread_lock=True, quiet=True)[1]
        page.server.force_exit = True
        return address

    yield start
    for page in pages:
        page.close(verbose=False)


@pytest.mark.parametrize("place", ["Kaggle", "SageMaker", "Colab", "GRADIO_SHARE"])
def test_no_public_link_is_opened(place, start, monkeypatch):
    tunnels = []
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **asked: tunnels.append(asked))
    if place == "Kaggle":
        monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
    elif place == "SageMaker":
        monkeypatch.setattr("gradio.utils.is_hosted_notebook", lambda: True)
    elif place == "Colab":
        monkeypatch.setattr("gradio.utils.colab_check", lambda: True)
    else:
        monkeypatch.setenv("GRADIO_SHARE", "True")
    address = start()
    assert (tunnels, address.startswith("http://127.0.0.1:")) == ([], True)


def granted(reply):
    return {name: value for name, value in reply.headers.items() if "access-control" in name}


@pytest.mark.parametrize(
    ("host", "origin", "more"),
    [
        ("owls.example", OTHER, {}),
        ("owls.example", OTHER, {"Sec-Fetch-Site": "cross-site"}),
        ("owls.example", "https://owls.example:8443", {}),
        ("owls.example", "https://a.owls.example", {"Sec-Fetch-Site": "same-site"}),
        ("owls.example", "null", {}),
        ("owls.example", "http://[", {}),
        ("[::1]:7860", OTHER, {}),
        ("localhost:7860", "http://localhost:3000", {}),
    ],
)
def test_another_sites_request_is_refused(host, origin, more, any_host, tiny, monkeypatch):
    passes, headers = Passes(tiny, monkeypatch), {"Host": host, "Origin": origin, **more}
    with httpx.Client(base_url=any_host, headers=headers) as http:
        replies = [
            http.options("/v1/score", headers={"Access-Control-Request-Method": "POST"}),
            http.post("/v1/score", json={"text": "a"}),
            http.post("/gradio_api/call/score", json={"data": ["a"]}),
            http.get("/config"),
        ]
    for reply in replies:
        assert (reply.status_code, granted(reply)) == (403, {})
        assert "--allow-origin" in reply.text
    assert len(passes) == 0


@pytest.fixture(scope="module")
def any_host(serve, served):
    return serve(served[0], hosts=["*"])


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "192.0.2.7:7860", "Origin": "http://192.0.2.7:7860"},
        {"Host": "Owls.example:443", "Origin": "https://owls.example"},
        {"Origin": "http://owls.example", "X-Forwarded-Host": "owls.example, inner.example"},
        {"Origin": "https://7860-m-s.colab.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_the_pages_own_request_is_answered_behind_any_proxy(headers, any_host):
    assert httpx.post(f"{any_host}v1/score", json={"text": "a"}, headers=headers).is_success


def test_a_page_that_the_operator_names_may_ask(start, served, any_host, visit):
    named = served[1]  # another port is another origin
    address = start("--allow-origin", f"{OTHER}, {named.upper()}")
    assert visit(f"{named}health").evaluate(ASK, address) == 200
    assert visit(f"{any_host}health").evaluate(ASK, address) == "refused"
    reply = httpx.get(f"{address}config", headers={"Origin": OTHER, "Host": "localhost"})
    assert granted(reply) == {"access-control-allow-origin": OTHER}


@pytest.mark.parametrize(
    ("named", "sent"),
    [
        ("http://owls.example:80", "http://owls.example"),
        ("https://owls.example:443", "https://owls.example"),
        ("http://owls.example:443", "http://owls.example:443"),
        ("https://owls.example:80", "https://owls.example:80"),
    ],
)
def test_an_origin_loses_only_its_own_schemes_default_port(named, sent):
    assert read_origin(named) == sent
    _, _, host = named.partition("://")
    assert not is_from_another_origin(Headers({"Host": host, "Origin": sent}))


def test_an_origin_without_its_scheme_is_refused(capsys):
    with pytest.raises(SystemExit):
        App(["--allow-origin", "owls.example"])
    assert "as in https://" in capsys.readouterr().err


def test_the_page_works_in_another_sites_frame(served, any_host, visit):
    page = visit(f"{any_host}health")
    page.set_content(f'<iframe src="{served[1]}" width="1200" height="700"></iframe>')
    score(frame := page.frames[1], "Owls hunt.")
    assert heatmap_text(frame) == "Owls hunt."


def test_any_site_may_embed_a_space_but_never_with_a_login(start, any_host, visit, monkeypatch):
    monkeypatch.setenv("SPACE_ID", "me/owls")
    address = start("--allow-host", "me-owls.hf.space")
    reply = httpx.get(f"{address}config", headers={"Origin": OTHER, "Host": "me-owls.hf.space"})
    assert granted(reply) == {"access-control-allow-origin": "*"}
    page = visit(f"{any_host}health")
    assert page.evaluate(ASK, address) == 200
    page.set_content(f'<iframe src="{address}" width="1200" height="700"></iframe>')
    expect(page.frames[1].get_by_label("Model in use")).to_be_visible()
