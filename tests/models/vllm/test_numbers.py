"""The vLLM back end against the local one: on a recording, or on a real server."""

import json
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import token_surprise
from benchmarks.common import prose
from tests.browser.actions import look_inside, score, send, set_slider, wait_for_charts
from tests.helpers import SMOL, ids_of, logprobs_of, text_of, user, wait_until
from tests.reference import plain_tokenizer
from token_surprise.cli import main

TEXT = "The kettle sang zygote 🦔\u2028at dusk."


def assert_agree(theirs, ours):
    assert (ids_of(theirs), text_of(theirs)) == (ids_of(ours), text_of(ours))
    assert logprobs_of(theirs) == pytest.approx(logprobs_of(ours), abs=1e-3)
    for a, b in zip(theirs, ours, strict=True):
        # Far down the list, many tokens tie within rounding.
        assert a.rank == pytest.approx(b.rank, abs=0 if b.rank <= 20 else 1 + b.rank / 2000)
        assert logprobs_of(a.alternatives) == pytest.approx(logprobs_of(b.alternatives), abs=1e-3)
        assert a.mass_above == (pytest.approx(b.mass_above, abs=1e-3) if a.rank <= 21 else None)
        assert a.entropy is None


def test_the_ids_sent_are_those_of_the_models_own_file(remote):
    assert remote.tokenizer.encode("x =  42") == plain_tokenizer(SMOL).encode("x =  42")


@pytest.mark.parametrize("options", [{}, {"window": 8, "stride": 5}, {"context": user("Hi")}])
def test_scores_agree_and_what_is_unknown_is_null(remote, smol, options):
    theirs, ours = remote.score(TEXT, **options), smol.score(TEXT, **options)
    assert_agree(theirs.tokens, ours.tokens)
    assert max(token.rank for token in theirs.tokens) > 1000
    written = json.loads(json.dumps(theirs.to_dict(), allow_nan=False))
    assert written["summary"]["curvature"] is written["settings"]["precision"] is None
    assert (written["model"], written["settings"]["backend"]) == (SMOL, "vllm")
    assert [(word.surprisal, word.surprisal_uncorrected) for word in theirs.words] == [
        (None, pytest.approx(word.surprisal_uncorrected, abs=5e-3)) for word in ours.words
    ]


def test_a_greedy_chat_and_a_branch_of_it(remote, smol):
    for begin in ((), [504, " zebra"]):
        asked = {"temperature": 0, "max_new_tokens": 6, "begin": begin, "show_sampling": True}
        theirs, ours = (list(each.chat(user("Say hi."), **asked)) for each in (remote, smol))
        assert_agree(theirs, ours)
        assert [t.after_sampling for t in theirs] == [t.after_sampling for t in ours]
        assert theirs[-1].finish_reason == ours[-1].finish_reason


def test_a_reply_ends_at_its_end_token_or_a_stop_string(remote, smol):
    for stop in ((), " is"):
        asked = {"temperature": 0, "max_new_tokens": 20, "stop": stop}
        question = user("What is the capital of France?")
        theirs, ours = (list(each.chat(question, **asked)) for each in (remote, smol))
        assert (text_of(theirs), theirs[-1].finish_reason) == (text_of(ours), "stop")


def test_sampled_tokens_have_true_ranks(remote, smol):
    asked = {"temperature": 1.5, "top_k": 0, "top_p": 1, "seed": 1, "max_new_tokens": 6}
    tokens = list(remote.generate("Owls", **asked))
    assert max(token.rank for token in tokens) > 21
    scored = smol.score(ids_of(tokens), "Owls", start_token=False).tokens
    assert_agree(tokens, scored)
    cheap = remote.generate("Owls", true_ranks=False, **asked)
    assert [token.rank for token in cheap] == [t.rank if t.rank <= 20 else None for t in tokens]


def test_chances_after_sampling_are_exact_or_absent(remote, smol):
    asked = {"seed": 1, "max_new_tokens": 1, "show_sampling": True}
    (theirs,), (ours,) = (each.generate("Owls", top_k=8, **asked) for each in (remote, smol))
    assert theirs.after_sampling[1:] == pytest.approx(ours.after_sampling[1:], abs=1e-3)
    assert next(remote.generate("Owls", top_k=50, **asked)).after_sampling is None


def test_compare_and_explain(remote, smol):
    def figures(model):
        spans = token_surprise.compare(
            model.score(" owls"), model.score(" owls", "Say owls.")
        ).spans
        causes = model.explain("I am Bo. It rained. Hi Bo", -1).spans
        return [span.bits_b - span.bits_a for span in spans] + [each.bits for each in causes]

    assert figures(remote) == pytest.approx(figures(smol), abs=5e-3)


def test_the_command_line_scores_a_file(url, smol, tmp_path):
    Path(tmp_path, "a.csv").write_text("id,text\n1,Owls hunt\n2,\n3,Rain\n")
    output = tmp_path / "out.json"
    main(["score", str(tmp_path / "a.csv"), "--vllm-url", f"{url}/v1/", "--output", str(output)])
    first, empty, last = token_surprise.read_results(output)
    assert_agree(first.tokens, smol.score("Owls hunt").tokens)
    assert (bool(empty.error), last.text) == (True, "Rain")
    for format in ("csv", "html", "svg"):
        token_surprise.export(first, tmp_path / f"out.{format}", unit="word")
        assert not {"nan", "None"} & set((tmp_path / f"out.{format}").read_text().split())


def test_our_routes_and_the_page_run_on_it(remote, smol, serve, visit):
    address = serve(remote)
    asked = {"prompt": "Owls hunt", "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    reply = httpx.post(f"{address}v1/completions", json=asked, timeout=120).json()
    expected = smol.generate("Owls hunt", echo=True, max_new_tokens=1, temperature=0)
    numbers = reply["choices"][0]["logprobs"]["token_logprobs"]
    assert numbers == pytest.approx(logprobs_of(expected), abs=1e-3)

    page = visit(address)
    set_slider(page, "Temperature", 0)
    set_slider(page, "Length", 4)
    look_inside(page)
    send(page, "Hi")
    page.locator(".reply [data-token]").first.click()
    expect(page.locator(".chat .inspector")).to_contain_text("Not known: the model")
    score(page, TEXT)
    wait_for_charts(page)
    expect(page.locator(".single .questions")).to_contain_text("does not show its layers")
    expect(page.locator(".wording")).to_contain_text("Suggestions need every token")
    for place in (".single .summary", ".single [aria-label=Inspector]", "#charts"):
        expect(page.locator(place)).to_contain_text("Not known: the model")
    page.get_by_role("radio", name="Words").check()
    expect(page.locator(".single div.legend").first).to_contain_text("too little to correct it")


def test_a_long_text_and_a_stop_on_the_real_server(real_url, smol, capsys):
    if not real_url:
        pytest.skip("needs a real vLLM server: make test-vllm")
    remote, text = token_surprise.load(vllm_url=real_url), prose()[:12_000]
    theirs, ours = (each.score(text, window=2047).tokens for each in (remote, smol))
    assert_agree(theirs, ours)
    pairs = list(zip(theirs, ours, strict=True))
    largest, changed = (
        max(abs(a.logprob - b.logprob) for a, b in pairs),
        sum(a.rank != b.rank for a, b in pairs),
    )
    with capsys.disabled():
        print(f"\n{len(pairs)} tokens: at most {largest:.2g} nats apart; {changed} ranks differ")

    def figure(name):
        lines = httpx.get(f"{real_url}/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"vllm:{name}{{"))

    before = figure("generation_tokens_total")
    reply = remote.generate("Owls", max_new_tokens=2000, ignore_eos=True)
    next(reply), next(reply)
    wait_until(lambda: figure("num_requests_running") == 1)
    reply.close()
    wait_until(lambda: figure("num_requests_running") == 0)
    assert figure("generation_tokens_total") - before < 200
