import csv
import json
import pickle
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import rel_entr

import token_surprise
from inference.backends.protocol import Stream
from inference.errors import NoMemoryForBoth
from inference.generation import prompt_ids
from inference.load import load_model
from inference.serving.pool import ModelPool
from inference.settings import LoadOptions
from tests import tiny
from tests.helpers import PROSE, ids_of, limit_running_tokens, text_of
from tests.models.test_own_weights import save_adapter
from tests.reference import plain_logprobs, plain_model
from token_surprise import InputError, divergence, export
from token_surprise.cli import main

TEXT = "Rain fell all night. The owls hunt by the river 🦔, and three green boats sail home. " * 3


@pytest.fixture(scope="module")
def folders(tiny_folder, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    tiny.save(other, "llama", initializer_range=0.1)
    return tiny_folder(), str(other)


@pytest.fixture(scope="module")
def pair(folders):
    return [token_surprise.load(folder, device="cpu") for folder in folders]


def assert_matches_plain(tokens, modules, before):
    ids = [*before, *ids_of(tokens)]
    p, q = (np.exp(plain_logprobs(module, ids)[len(before) - 1 : -1]) for module in modules)
    own = np.arange(len(tokens)), ids_of(tokens)
    assert [t.kl for t in tokens] == pytest.approx(rel_entr(p, q).sum(axis=1), abs=1e-4)
    assert [t.delta_p for t in tokens] == pytest.approx(q[own] - p[own], abs=1e-4)
    assert [t.same_top for t in tokens] == list(p.argmax(axis=1) == q.argmax(axis=1))
    return p, q


@pytest.mark.parametrize("engine", ["auto", "plain", "batched"])
def test_every_figure_is_what_plain_transformers_gives(folders, engine):
    a, b = (token_surprise.load(each, device="cpu", engine=engine) for each in folders)
    a.score(TEXT)  # a known prefix has no logits to give
    result = divergence(a, b, TEXT)
    p, q = assert_matches_plain(result.tokens, map(plain_model, folders), [1])
    kl, own = rel_entr(p, q).sum(axis=1), (np.arange(len(p)), ids_of(result.tokens))
    expected = {
        "scored_tokens": len(p),
        "mean_kl": kl.mean(),
        "median_kl": np.median(kl),
        "p99_kl": np.percentile(kl, 99),
        "max_kl": kl.max(),
        "same_top": (p.argmax(axis=1) == q.argmax(axis=1)).mean(),
        "perplexity_ratio": np.exp(np.log(p[own] / q[own]).mean()),
        "rms_delta_p": np.sqrt(((q[own] - p[own]) ** 2).mean()),
    }
    assert result.summary.to_dict() == pytest.approx(expected, abs=1e-4)
    assert text_of(result.tokens) == TEXT
    labels = a.tokenizer.vocabulary.labels
    assert [t.top_b for t in result.tokens] == [labels[index] for index in q.argmax(axis=1)]
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_real_model_against_its_adapter(smol, tmp_path):
    adapted = save_adapter(smol.name, tmp_path, target_modules=["q_proj"]).float()
    other = token_surprise.load(smol.name, adapter=tmp_path, device="cpu")
    result = divergence(smol, other, PROSE)
    assert_matches_plain(result.tokens, [plain_model(smol.name), adapted], [0])
    assert result.summary.mean_kl > 0.001


def test_fewer_bits_diverge_more(folders, pair):
    copies = [token_surprise.load(folders[0], quantize=bits) for bits in ("8bit", "4bit")]
    same, eight, four = (divergence(pair[0], b, TEXT).summary.mean_kl for b in (pair[0], *copies))
    assert same < 1e-6 < eight < four


def test_a_context_and_a_missing_start_token(folders, pair):
    modules = list(map(plain_model, folders))
    first, *rest = divergence(*pair, TEXT, start_token=False).tokens
    assert first.kl is None
    assert_matches_plain(rest, modules, [first.id])
    before = prompt_ids(pair[0].tokenizer, "Name a river.")
    assert_matches_plain(divergence(*pair, TEXT, "Name a river.").tokens, modules, before)
    assert divergence(*pair, [5], start_token=False).summary.mean_kl is None


def test_both_models_read_the_references_windows(folders, pair):
    modules, tokens = list(map(plain_model, folders)), divergence(*pair, TEXT, window=32).tokens
    assert_matches_plain(tokens[:31], modules, [1])
    assert_matches_plain(tokens[31:47], modules, [1, *ids_of(tokens[16:31])])
    assert all(token.kl > 0 for token in tokens)


def test_only_a_few_steps_of_logits_exist_at_a_time(pair, monkeypatch):
    alive, most, take = weakref.WeakValueDictionary(), [0], Stream.__next__

    def watched(stream):
        readings = take(stream)
        for logits in (stream.extra, *stream._pending.extras):
            alive[id(logits)] = logits
        most[0] = max(most[0], sum(map(len, alive.values())))
        return readings

    monkeypatch.setattr(Stream, "__next__", watched)
    for model, size in zip(pair, (16, 24), strict=True):
        monkeypatch.setattr(model.backend.scheduler.budget, "prefill_tokens", size)
    assert divergence(*pair, TEXT * 10).summary.scored_tokens > 600
    assert 40 <= most[0] <= 120


def test_readers_with_little_memory_do_not_wait_for_each_other(pair, monkeypatch):
    a, b = pair
    for model in pair:
        limit_running_tokens(model, 400, monkeypatch)
        monkeypatch.setattr(model.backend.scheduler.budget, "prefill_tokens", 16)
    with ThreadPoolExecutor() as threads:
        orders = [(a, b), (b, a), (a, b), (b, a)]
        runs = [threads.submit(divergence, *each, TEXT) for each in orders]
        means = [run.result(60).summary.mean_kl for run in runs]
    assert means[:2] == pytest.approx(means[2:])


def test_passages_cover_the_text_and_the_worst_is_first(pair):
    result = divergence(*pair, TEXT)
    assert "".join(p.text for p in sorted(result.passages, key=lambda p: p.start)) == TEXT
    means = [passage.mean_kl for passage in result.passages]
    assert len(means) > 3
    assert means == sorted(means, reverse=True)
    worst = result.passages[0]
    own = [token.kl for token in result.tokens if worst.start <= token.start < worst.end]
    assert worst.mean_kl == pytest.approx(np.mean(own))


def test_other_vocabularies_are_pointed_to_compare(gpt2, pythia):
    with pytest.raises(InputError, match=r"different ones;.* use compare"):
        divergence(gpt2, pythia, "Owls hunt.")


@pytest.fixture
def pool_for(folders):
    options, sizes = LoadOptions(model=folders[0], device="cpu"), []
    load_model(options, sizes.append)
    return lambda count: ModelPool(dict.fromkeys("abc", options), (count + 0.5) * sizes[0])


def test_two_models_that_do_not_fit_are_refused_before_loading(pool_for):
    pool, sizes = pool_for(1), r"a takes 51\d MB and b takes 51\d MB, and there is room for 7"
    with pytest.raises(NoMemoryForBoth, match=sizes), pool.use_together("ab"):
        pass
    assert not pool.is_loaded("a")


def test_pairs_that_share_a_model_all_get_their_turn(pool_for):
    pool = pool_for(2)

    def use(names):
        with pool.use_together(names) as models:
            return divergence(*models, "Owls hunt.").summary.same_top

    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(use, names) for names in ("ab", "bc", "ca", "ba")]
        assert [run.result(60) for run in runs] == [1] * 4


@pytest.fixture
def command(folders, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        main(["compare", "--model", folders[0], "--model", folders[1], *flags])
        return capsys.readouterr().out

    return run


def test_the_command_gives_what_python_gives(command, pair, tmp_path):
    result = divergence(*pair, TEXT)
    given = json.loads(command("--kl", "--text", TEXT, "--format", "json"))
    assert given["summary"] == pytest.approx(result.summary.to_dict())
    (tmp_path / "a.txt").write_text(TEXT)
    rows = list(csv.DictReader(command("--kl", "a.txt", "a.txt", "--format", "csv").splitlines()))
    assert [float(row["kl"]) for row in rows] == pytest.approx([t.kl for t in result.tokens] * 2)
    listed = command("--kl", "a.txt", "--format", "csv", "--unit", "passage").splitlines()
    assert int(next(csv.DictReader(listed))["start"]) == result.passages[0].start
    shown = re.sub(r"\x1b\[[\d;]*m", "", command("--kl", "a.txt"))
    assert shown.index(result.passages[0].text.strip()) < shown.index(TEXT.strip())


def test_max_kl_guards_a_release(command, pair, capsys):
    mean = divergence(*pair, TEXT).summary.mean_kl
    command("--text", TEXT, "--max-kl", str(mean + 0.001))
    with pytest.raises(SystemExit) as ending:
        command("--text", TEXT, "--max-kl", str(mean - 0.001))
    assert ending.value.code == 1
    assert "nats is above" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--kl", "--context", "a", "--context", "b"], "one --context at most"),
        (["--unit", "passage"], "give --kl"),
        (["--max-kl", "nan"], "--max-kl"),
    ],
)
def test_the_command_names_what_is_wrong(command, capsys, flags, cause):
    with pytest.raises(SystemExit) as ending:
        command("--text", "Owls", *flags)
    assert ending.value.code == 2
    assert cause in capsys.readouterr().err


def test_exports_add_up_and_keep_text_as_text(pair, folders, tmp_path):
    result = divergence(*pair, "=Owls <b>hunt</b> 🦔 now")
    export(result, tmp_path / "words.csv", unit="word")
    with open(tmp_path / "words.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["text"] == "'=Owls"
    assert sum(float(row["kl"]) for row in rows) == pytest.approx(sum(t.kl for t in result.tokens))
    assert (rows[0]["model_a"], rows[0]["model_b"]) == folders
    export(result, tmp_path / "picture.svg")
    picture = ElementTree.parse(tmp_path / "picture.svg")
    assert "<b>hunt</b>" in "".join(node.text or "" for node in picture.iterfind(".//{*}text"))
    titles = [node.text for node in picture.iterfind(".//{*}title")]
    assert f"{result.tokens[-1].kl:.3f} nats" in titles
