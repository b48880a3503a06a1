import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from tests.helpers import ROOT
from token_surprise.cli import main
from token_surprise.exports import drafts

TABLE = "id,item,text\n" + "".join(f"{n},{n // 3},Owls hunt {n}\n" for n in range(30))
STALLING = """
import itertools, time
from token_surprise.cli import main
from token_surprise.exports.drafts import Draft

write, count = Draft.write, itertools.count()

def write_and_stall(*arguments, **options):
    write(*arguments, **options)
    if next(count) == 40:
        print("stalled", flush=True)
        time.sleep(600)

Draft.write = write_and_stall
main()
"""


@pytest.fixture(autouse=True)
def setting(tiny_folder, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN_SURPRISE_MODEL", tiny_folder())
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(TABLE)


def interrupt_at(row, monkeypatch, arguments):
    write = drafts.Draft.write

    def cut_short(draft, text, is_row=False):
        if draft.rows_done == row:
            write(draft, text[:9])
            raise KeyboardInterrupt
        write(draft, text, is_row)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
        patch.setattr(drafts.Draft, "write", cut_short)
        main(arguments)
    assert ended.value.code == 130


def test_a_table_comes_back_row_for_row_and_bad_rows_are_reported(model, capsys):
    Path("a.csv").write_text("ID;Text\n007;Owls hunt\n\n2;\n3; Rain\n")
    main(["score", "a.csv", "in.csv", "--output", "out.csv"])
    frame = pandas.read_csv("out.csv", dtype={"ID": str})
    assert list(frame.row_number[:4]) == [2, 4, 5, 2]
    assert list(frame.ID[:3]) == ["007", "2", "3"]
    assert frame.bits[0] == pytest.approx(model.score("Owls hunt").summary.bits)
    lines = capsys.readouterr().err.splitlines()
    assert [line for line in lines if "row" in line and "rows/s" not in line] == [
        "a.csv has 3 rows: cells are split at semicolons; the header is row 1; "
        "the text is in 'Text'.",
        "a.csv, row 5: Its cell is scored as it looks, without stray spaces or unseen characters.",
        "in.csv has 30 rows: cells are split at commas; the header is row 1; "
        "the text is in 'text'.",
        "a.csv, row 4: not scored. Its 'Text' is empty.",
        "1 of 33 rows could not be scored.",
    ]


@pytest.mark.parametrize("format", ["json", "csv", "html", "ansi"])
@pytest.mark.parametrize("items", [[], ["--item-column", "item"]])
def test_a_resumed_run_gives_the_same_file(format, items, monkeypatch):
    command = ["score", "in.csv", "--format", format, *items, "--output"]
    main([*command, "whole"])
    interrupt_at(7, monkeypatch, [*command, "out"])
    assert not Path("out").exists()
    interrupt_at(20, monkeypatch, [*command, "out", "--resume"])
    written, write = [], drafts.Draft.write
    monkeypatch.setattr(drafts.Draft, "write", lambda *a, **k: written.append(k) or write(*a, **k))
    main([*command, "out", "--resume"])
    assert written.count({"is_row": True}) == 10
    assert Path("out").read_bytes() == Path("whole").read_bytes()
    assert sorted(os.listdir()) == ["in.csv", "out", "whole"]


@pytest.mark.parametrize("change", ["file", "flag"])
def test_another_run_is_not_resumed(change, monkeypatch, capsys):
    command = ["score", "in.csv", "--output", "out.csv"]
    interrupt_at(7, monkeypatch, command)
    Path("in.csv").write_text(TABLE.replace("Owls", "Bats") if change == "file" else TABLE)
    command += ["--no-start-token"] * (change == "flag")
    with pytest.raises(SystemExit):
        main([*command, "--resume"])
    assert "had other files, settings" in capsys.readouterr().err
    main(command)
    assert sorted(os.listdir()) == ["in.csv", "out.csv"]


def test_a_full_disk_keeps_the_old_file_and_the_run_goes_on_later(capsys):
    command = ["score", "in.csv", "--output", "out.json"]
    main(command)
    whole = Path("out.json").read_text()
    Path("out.json").write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2, before[1]))
    try:
        with pytest.raises(SystemExit):
            main(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Cannot write out.json" in capsys.readouterr().err
    assert Path("out.json").read_text() == "old"
    main([*command, "--resume"])
    assert Path("out.json").read_text() == whole
    if Path("/dev/full").exists():
        with pytest.raises(SystemExit):
            main([*command[:-1], "/dev/full"])
        assert "free some space" in capsys.readouterr().err


def test_signals_end_a_run_and_it_resumes():
    Path("in.csv").write_text("text\n" + "".join(f"{n} owls hunt. " * 9 + "\n" for n in range(130)))
    command = ["score", "in.csv", "--resume", "--output"]
    main([*command, "whole.csv"])

    for sent, status in [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]:
        process = subprocess.Popen(
            [sys.executable, "-c", STALLING, *command, "out.csv"],
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert process.stdout.readline() == b"stalled\n"
        process.send_signal(sent)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == status
        assert any(path.stat().st_size for path in Path().glob(".out.csv.*.part"))
    main([*command, "out.csv"])
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_pairs_in_each_format(model, capsys):
    Path("p.csv").write_text("kind,a,b\nx,Owls,Owls zq xj\ny,Owls zq xj,Owls\ny,Owls,\n")
    command = ["pairs", "p.csv", "--good", "a", "--bad", "b", "--group", "kind"]
    main(command)
    assert "All pairs: accuracy 50.0% (95% interval 9.5% to 90.5%)" in capsys.readouterr().out
    main([*command, "--output", "out.csv"])
    frame = pandas.read_csv("out.csv")
    margin = model.score("Owls zq xj").summary.bits - model.score("Owls").summary.bits
    assert list(frame.margin[:2]) == pytest.approx([margin, -margin])
    assert list(frame.preferred.fillna("")) == ["good", "bad", ""]
    assert "  x: accuracy 100.0%" in capsys.readouterr().err
    main([*command, "--output", "out.csv", "--unit", "word"])
    assert list(pandas.read_csv("out.csv").side[:4]) == ["good", "bad", "bad", "bad"]
    main([*command, "--summary", "--format", "json"])
    summary = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(each["group"], each["accuracy"]) for each in summary] == [
        (None, 0.5),
        ("x", 1),
        ("y", 0),
    ]
