"""Results in a notebook or another Gradio app, and the page started from Python."""

import math
import re
import socket
from urllib.parse import urlsplit

import httpx
import pandas
import pytest
from IPython.core.formatters import DisplayFormatter
from playwright.sync_api import expect

import token_surprise
from tests.browser.actions import score, wait_for_charts
from tests.helpers import free_port

TEXT = 'Owls "hunt" <i>&$c$</script></iframe> at night.'


def shown(result):
    return DisplayFormatter().format(result)[0]["text/html"]


@pytest.fixture
def notebook(visit, tmp_path):
    """Opens a file that holds some cells' outputs, without a server or a network."""

    def show(*outputs):
        path = tmp_path / "notebook.html"
        path.write_text(f"<meta charset=utf-8>{''.join(outputs)}", encoding="utf-8")
        return visit(path.as_uri(), offline=True)

    return show


def test_a_heatmap_has_its_inspector_and_fits_its_frame(notebook, model):
    scores = model.score(TEXT)
    assert len(shown(scores)) < 300_000
    page = notebook(shown(scores))
    frame = page.frame_locator("iframe")
    frame.locator("[data-token]").last.click()
    bits = scores.tokens[-1].surprisal
    expect(frame.locator(".reading .inspector").first).to_contain_text(f"{bits:.3f} bits")
    expect(frame.locator(".heatmap").first).to_have_text(TEXT)
    expect(frame.locator(".totals").first).to_be_in_viewport()
    expect(page.locator("[data-token]")).to_have_count(0)


def test_where_frames_are_stripped_a_still_heatmap_stays(notebook, model):
    page = notebook(re.sub("<iframe.*</iframe>", "", shown(model.score(TEXT)), flags=re.DOTALL))
    assert "".join(page.locator("[data-token]").all_text_contents()).startswith(TEXT)


def test_every_kind_of_result_is_shown(notebook, model):
    rows = pandas.DataFrame({"text": ["Owls hunt.", "<b>Rain</b>."], "condition": ["a", "b"]})
    pairs = list(model.score_pairs(pandas.DataFrame({"good": ["a b"], "bad": ["b a"]})))
    scored = list(model.score_file(rows))
    framed = [
        shown(pairs[0]),
        shown(token_surprise.worst(scored)),
        shown(token_surprise.compare(model.score(TEXT), model.score(TEXT, "Rain."))),
        shown(token_surprise.divergence(model, model, TEXT)),
    ]
    plain = [
        model.next_tokens(TEXT),
        model.next_words("Owls", 2),
        token_surprise.conditions(scored),
        model.lens(TEXT),
        model.leads(TEXT),
        model.explain("Rain fell. <i>Owls</i> hunt.", -1),
        model.suggest("Owls hunt"),
        model.score_choices("Owls", ["hunt", "<i>sleep</i>"]),
        token_surprise.accuracy(pairs),
    ]
    page = notebook(*framed, *(f"<section>{shown(each)}</section>" for each in plain))
    for number in range(len(framed)):
        expect(
            page.frame_locator("iframe").nth(number).locator("[data-token]").first
        ).to_be_visible()
    expect(page.locator("section:has(svg, table)")).to_have_count(len(plain))
    expect(page.locator("i, b")).to_have_count(0)


def test_a_heatmap_works_in_another_gradio_app(visit, model):
    import gradio as gr

    app = gr.Interface(lambda text: token_surprise.to_html(model.score(text)), "text", "html")
    _, address, _ = app.launch(server_port=free_port(), prevent_thread_lock=True, quiet=True)
    try:
        # `visit` would mind that Gradio's own theme asks other hosts for its fonts.
        page = visit("about:blank").context.new_page()
        page.goto(address)
        page.get_by_role("textbox").fill("Owls ${hunt} {{x}}")
        page.locator("button", has_text="Submit").click()
        frame = page.frame_locator("iframe")
        frame.locator("[data-token]").first.click()
        expect(frame.locator(".heatmap").first).to_have_text("Owls ${hunt} {{x}}")
        expect(frame.locator(".inspector").first).to_contain_text("The model expected")
    finally:
        app.server.force_exit = True
        app.close(verbose=False)


def test_serve_returns_at_once_and_close_frees_the_port(visit, model, tiny_folder):
    port = free_port()
    with token_surprise.serve(
        model, tiny_folder("gpt2"), port=port, limit_characters=20
    ) as running:
        assert running.url == f"http://127.0.0.1:{port}/"
        score(page := visit(running.url), "Owls hunt.")
        bits = model.score("Owls hunt.").summary.bits
        expect(page.locator(".summary")).to_contain_text(f"{bits:.1f}")
        asked = {"model": tiny_folder("gpt2"), "text": "Owls"}
        assert httpx.post(f"{running.url}v1/score", json=asked).status_code == 200
        assert httpx.post(f"{running.url}v1/score", json={"text": "a" * 21}).status_code == 400
        with pytest.raises(token_surprise.InputError, match=r"in use.*choose another `port`"):
            token_surprise.serve(model, port=port)
        page.goto("about:blank")
    socket.create_server(("127.0.0.1", port)).close()
    assert model.score("Owls").tokens
    for given, options, sentence in [
        (["./nowhere"], {}, "There is no folder"),
        ([model, model], {}, "its own `label`"),
        ([model], {"prot": 1}, "no setting 'prot'"),
        ([math.pi], {}, "cannot be served"),
    ]:
        with pytest.raises(token_surprise.InputError, match=sentence):
            token_surprise.serve(*given, **options)


def test_a_tab_of_ones_own(visit, model):
    import gradio as gr

    def build():
        line, guesses = gr.Textbox(label="Message"), gr.HTML()
        line.submit(lambda typed: token_surprise.to_html(model.score(typed)), line, guesses)

    with token_surprise.serve(model, tabs={"Mine": build}, port=free_port()) as running:
        page = visit("about:blank").context.browser.new_page()  # its controls are not ours to check
        page.goto(running.url)
        page.get_by_role("tab", name="Mine").click()
        page.get_by_role("textbox", name="Message").fill("Owls hunt.")
        page.keyboard.press("Enter")
        expect(page.frame_locator("iframe").locator(".heatmap").first).to_have_text("Owls hunt.")
        page.close()


def test_the_page_works_behind_a_proxy_like_colabs(visit, model, monkeypatch):
    monkeypatch.setattr("gradio.utils.colab_check", lambda: True)
    with token_surprise.serve(model, port=free_port()) as running:
        internal = f"m-s.us-west4-a.c.codatalab-user-runtimes.internal:{urlsplit(running.url).port}"

        def as_the_proxy_asks(route):
            route.fulfill(response=route.fetch(headers={**route.request.headers, "Host": internal}))

        page = visit("about:blank")
        page.route(running.url, as_the_proxy_asks)
        assert internal in page.goto(running.url).text()
        score(page, "Owls hunt.")
        wait_for_charts(page)
        page.unroute_all()
        page.goto("about:blank")
