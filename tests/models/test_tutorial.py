"""The tutorial's commands and snippets do what it says. `tests/hosts` covers its installing."""

import os
import re
import subprocess
import sysconfig

import pandas

from tests.helpers import ROOT


def blocks(language):
    text = (ROOT / "docs/tutorial.md").read_text()
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    ran = subprocess.run(["sh", "-ec", blocks("sh")], capture_output=True, text=True, check=True)
    assert "7 of 7 tokens scored" in ran.stdout
    assert "the text is in 'sentence'" in ran.stderr
    right, wrong = pandas.read_csv("scores.csv").bits
    assert right < wrong

    exec(blocks("python"), {})
    verbs = dict(line.split() for line in capsys.readouterr().out.splitlines())
    assert float(verbs["are"]) < float(verbs["is"])
    assert (tmp_path / "scores.html").read_text().count('class="result"') == 2
