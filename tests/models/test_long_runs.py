"""A run to a file may be interrupted, repeated or disturbed. No row is lost, doubled or mixed."""

import gzip
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas
import pytest
import torch

import token_surprise
from inference.errors import InputError
from tests import tiny
from tests.helpers import ROOT
from tests.tables import parquet, workbook
from token_surprise.cli import main, reporting

TABLE = "id,item,text\n" + "".join(f"{n},{n // 3},Owls hunt {n}\n" for n in range(30))
PAIRS = "good,bad\n" + "".join(f"Owls hunt {n},Owls hunts {n}\n" for n in range(60))
STALLING = """
import itertools, time
from token_surprise.cli import main
from token_surprise.cli.reporting import Report

row, count = Report.add_row, itertools.count()

def stall(*arguments):
    if next(count) == 40:
        print("stalled", flush=True)
        time.sleep(600)
    row(*arguments)

Report.add_row = stall
main()
"""


@pytest.fixture(autouse=True)
def setting(tiny_folder, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", tiny_folder())
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(TABLE)


@contextmanager
def after_rows(count, action=None):
    """Act once a run has written so many rows. Gives the list of the rows that it got to."""
    rows, row = [], reporting.Report.add_row

    def watched(report, origin, *rest):
        if len(rows) == count:
            action()
        rows.append(origin.row_number)
        row(report, origin, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reporting.Report, "add_row", watched)
        yield rows


def status_of(arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    return ended.value.code


def interrupt_after(count, arguments):
    with after_rows(count, lambda: signal.default_int_handler(signal.SIGINT, None)):
        assert status_of(arguments) == 130


@pytest.mark.parametrize("format", ["json", "csv", "html", "ansi"])
@pytest.mark.parametrize("items", [[], ["--item-column", "item"]])
def test_a_resumed_run_gives_the_same_file(format, items):
    command = ["score", "in.csv", "--format", format, *items, "--output"]
    main([*command, "whole"])
    interrupt_after(7, [*command, "out"])
    assert not Path("out").exists()
    interrupt_after(13, [*command, "out", "--resume"])
    with next(Path().rglob("*.part")).open("a") as draft:
        draft.write("half a row")
    with after_rows(None) as rows:
        main([*command, "out", "--resume"])
    assert len(rows) == 10
    assert Path("out").read_bytes() == Path("whole").read_bytes()
    assert sorted(os.listdir()) == ["in.csv", "out", "whole"]


@pytest.mark.parametrize("change", ["file", "flag"])
def test_another_run_is_not_resumed(change, capsys):
    command = ["score", "in.csv", "--output", "out.csv"]
    interrupt_after(7, command)
    Path("in.csv").write_text(TABLE.replace("Owls", "Bats") if change == "file" else TABLE)
    command += ["--no-start-token"] * (change == "flag")
    assert status_of([*command, "--resume"]) == 2
    assert "had other files, settings" in capsys.readouterr().err
    main(command)
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]


def test_forgetting_resume_loses_no_row():
    command = ["score", "in.csv", "--output", "out.csv"]
    interrupt_after(20, command)
    interrupt_after(3, command)
    interrupt_after(25, [*command, "--no-start-token"])
    with after_rows(None) as rows:
        main([*command, "--resume"])
    assert (len(rows), list(pandas.read_csv("out.csv").id)) == (10, list(range(30)))


def save_other_weights(folder):
    """Write over the weights in place, as a trainer does. The file keeps its size."""
    module = tiny.build(
        "llama", vocab_size=json.loads(Path(folder, "config.json").read_text())["vocab_size"]
    )
    with torch.no_grad():
        module.model.layers[0].mlp.up_proj.weight.neg_()
    module.save_pretrained("other")
    shutil.copyfile("other/model.safetensors", Path(folder, "model.safetensors"))


@pytest.mark.parametrize(("rows", "changed"), [(7, "a"), (37, "a"), (37, "b")])
def test_a_model_whose_weights_changed_is_not_resumed(rows, changed, tiny_folder, capsys):
    command = ["score", "in.csv", "--output", "out.csv"]
    for name in "ab"[: 1 + rows // 30]:
        command += ["--model", shutil.copytree(tiny_folder(), f"./{name}")]
    interrupt_after(rows, command)
    Path(changed, "scores.json").write_text("{}")  # this is no part of the model
    interrupt_after(1, [*command, "--resume"])
    save_other_weights(changed)
    assert status_of([*command, "--resume"]) == 2
    assert "another model" in capsys.readouterr().err


@pytest.mark.parametrize("engine", ["auto", "batched", "plain"])
def test_a_loaded_model_does_not_change_with_its_files(engine, tiny_folder):
    model = token_surprise.load(shutil.copytree(tiny_folder(), "./a"), engine=engine, cache_mb=0)
    before = model.score("Owls hunt.").summary.bits
    save_other_weights("a")
    assert model.score("Owls hunt.").summary.bits == before
    assert token_surprise.load("./a").score("Owls hunt.").summary.bits != pytest.approx(before)


def long_file(name, word):
    rows = [{"text": f"{word} {n}", "note": os.urandom(200).hex()} for n in range(2800)]
    if name.endswith(".json"):
        return json.dumps(rows).encode()
    data = pandas.DataFrame(rows).to_csv(index=False).encode()
    return gzip.compress(data) if name.endswith(".gz") else data


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.json"])
def test_a_run_stops_if_its_input_is_saved(name, capsys):
    Path(name).write_bytes(long_file(name, "Owls"))
    Path("out.csv").write_text("earlier")
    with after_rows(3, lambda: Path(name).write_bytes(long_file(name, "Bats and owls"))):
        assert status_of(["score", name, "--output", "out.csv"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"{name} changed while")
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize("is_replaced", [True, False])
@pytest.mark.parametrize("name", ["a.txt", "a.parquet", "a.xlsx"])
def test_every_model_reads_the_same_version(name, is_replaced, tiny_folder, capsys):
    def save(text):
        forms = {"a.parquet": parquet([{"text": text}]), "a.xlsx": workbook(A=[["text"], [text]])}
        Path(name).write_bytes(forms.get(name, text.encode()))

    save("Owls hunt.")
    models = ["--model", f"{tiny_folder()},label=a", "--model", f"{tiny_folder()},label=b"]
    with after_rows(0, lambda: save("Rain fell all night.") if is_replaced else os.remove(name)):
        assert status_of(["score", name, *models, "--output", "out.csv"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"{name} changed while")


@pytest.mark.parametrize("more", [[], ["--worst", "2"]])
def test_the_count_of_failed_rows_covers_the_whole_run(more, tiny_folder, capsys):
    Path("in.csv").write_text(TABLE.replace("Owls hunt 1\n", "\n").replace("Owls hunt 25", ""))
    models = ["--model", f"{tiny_folder()},label=a", "--model", f"{tiny_folder()},label=b"]
    command = ["score", "in.csv", *models, *more, "--output", "out.csv"]
    interrupt_after(40, command)
    main([*command, "--resume"])
    assert "4 of 60 rows could not be scored." in capsys.readouterr().err


@pytest.mark.parametrize("command", ["score", "lens"])
def test_a_run_without_any_numbers_spares_an_earlier_output(command, capsys):
    Path("in.csv").write_text("id,text\n1,\n2,\n")
    Path("out.csv").write_text("earlier")
    assert status_of([command, "in.csv", "--output", "out.csv"]) == 2
    assert "2 of 2 rows could not be scored. out.csv is left as it was." in capsys.readouterr().err
    assert (Path("out.csv").read_text(), sorted(os.listdir())) == ("earlier", ["in.csv", "out.csv"])


def test_a_later_models_failure_spares_an_earlier_output_and_can_be_mended(tiny_folder):
    command = ["score", "in.csv", "--model", tiny_folder(), "--model", "./b", "--output", "out.csv"]
    Path("out.csv").write_text("earlier")
    assert (status_of(command), Path("out.csv").read_text()) == (2, "earlier")
    shutil.copytree(tiny_folder(), "b")
    with after_rows(None) as rows:
        main([*command, "--resume"])
    assert (len(rows), len(pandas.read_csv("out.csv"))) == (30, 60)


def test_a_private_output_stays_private():
    Path("out.csv").touch(0o600)
    main(["score", "in.csv", "--output", "out.csv"])
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_a_full_disk_keeps_the_old_file_and_the_run_goes_on_later(capsys):
    command = ["score", "in.csv", "--output", "out.json"]
    main(command)
    whole = Path("out.json").read_text()
    Path("out.json").write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, before[1]))
    try:
        assert status_of(command) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Cannot write out.json" in capsys.readouterr().err
    assert Path("out.json").read_text() == "old"
    main([*command, "--resume"])
    assert Path("out.json").read_text() == whole
    if Path("/dev/full").exists():
        assert status_of([*command[:-1], "/dev/full"]) == 2
        assert "free some space" in capsys.readouterr().err


@contextmanager
def stalled_run(arguments):
    with subprocess.Popen(
        [sys.executable, "-c", STALLING, *arguments],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"stalled\n"
            yield process
        finally:
            process.kill()


@pytest.mark.own_environment
def test_signals_end_a_run_and_it_resumes():
    Path("in.csv").write_text("text\n" + "".join(f"{n} owls hunt. " * 9 + "\n" for n in range(130)))
    command = ["score", "in.csv", "--resume", "--output"]
    main([*command, "whole.csv"])
    for sent, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]:
        with stalled_run([*command, "out.csv"]) as process:
            process.send_signal(sent)
            assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
    with after_rows(None) as rows:
        main([*command, "out.csv"])
    assert len(rows) < 50
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


@pytest.mark.own_environment
def test_a_second_run_is_refused_while_the_first_lives_and_finishes_a_killed_one(model, capsys):
    Path("in.csv").write_text(PAIRS)
    Path("link.csv").symlink_to("out.csv")
    command = ["pairs", "in.csv", "--output"]
    with stalled_run([*command, "out.csv"]):
        for second in (["out.csv"], ["out.csv", "--resume"], ["link.csv"]):
            assert status_of([*command, *second]) == 2
            assert "Another run is writing" in capsys.readouterr().err
        with pytest.raises(InputError, match="Another run is writing"):
            token_surprise.export(model.score("Owls"), "out.csv")
        main([*command, "whole.csv"])
    main([*command, "out.csv", "--resume"])
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert sorted(os.listdir()) == ["in.csv", "link.csv", "out.csv", "whole.csv"]


def test_a_log_gets_a_line_of_progress_now_and_then(capsys, monkeypatch):
    clock = [0.0]
    for name in ("time.monotonic", "tqdm.std.time"):
        monkeypatch.setattr(name, lambda: clock[0])
    with reporting.progress_bar(done_before=100) as show:
        for second in range(1, 101):
            clock[0] = second
            show(second, 100)
    assert capsys.readouterr().err.splitlines() == [
        "65% done: 130 of 200 in 00:30, 01:10 left.",
        "80% done: 160 of 200 in 01:00, 00:40 left.",
        "95% done: 190 of 200 in 01:30, 00:10 left.",
    ]


def test_a_draft_with_numbers_is_kept_however_many_rows_its_failures_stand_for(caplog):
    words = [("1", "1", "NA"), ("2", "1", "Owls"), ("2", "2", "hunt"), ("2", "3", "mice.")]
    rows = [",".join([subject, *word]) for subject in ("p1", "p2") for word in words]
    Path("in.csv").write_text("\n".join(["subject,item,zone,word", *rows]))
    command = ["score", "in.csv", "--output", "out.csv"]
    interrupt_after(2, command)  # two words, of which the first fails in two rows
    main([*command, "--resume"])
    assert "Stopped after 2 rows" in caplog.text
    assert len(pandas.read_csv("out.csv")) == 8
