"""A message names a setting once, and each interface spells it its own way."""

import re

import pytest

from components.controls import with_labels
from components.files.tab import LABELS
from inference.errors import SETTING
from tests.helpers import ROOT
from token_surprise.cli.flags import with_flags


@pytest.mark.parametrize(
    ("named", "flag", "field"),
    [
        ("`item_column`", "--item-column", "“Item column”"),
        ("`header_row=0`", "--header-row 0", "“Header row” set to 0"),
        ("`quotes=True`", "--quotes", "“Quotes” set to yes"),
        ("`quotes=False`", "--no-quotes", "“Quotes” set to no"),
        ("`joiner=' '`", "--joiner ' '", "“Joiner” set to ' '"),
        ("`delimiter=';'`", "--delimiter ';'", "“Delimiter” set to ';'"),
        ("`delimiter='none'`", "--delimiter none", "“Delimiter” set to 'none'"),
        ("`owls` --column", "`owls` --column", "`owls` --column"),
    ],
)
def test_each_interface_has_its_spelling(named, flag, field):
    assert with_flags(f"Use {named}.") == f"Use {flag}."
    assert with_labels(f"Use {named}.", LABELS) == f"Use {field}."


def test_the_model_layer_knows_no_flag_of_ours():
    sources = "".join(path.read_text() for path in (ROOT / "inference").rglob("*.py"))
    assert set(re.findall(r"--[a-z][a-z-]+", sources)) == {"--logprobs-mode"}  # which is vLLM's


def test_every_setting_that_a_files_message_names_is_on_the_page():
    lines = "".join(path.read_text() for path in (ROOT / "inference/files").rglob("*.py"))
    messages = re.sub(r'""".*?"""|#.*?\n', "", lines, flags=re.DOTALL)
    assert {"column", "sheet"} < {name for name, _ in SETTING.findall(messages)} <= LABELS.keys()
