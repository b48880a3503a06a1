import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from inference.errors import InputError
from inference.files.input_file import CHUNK_BYTES, File
from tests.tables import opened, texts

TEXT = "Zoë’s café\n\n  costs €5\n"


def decode(data, encoding=None):
    return File.holding("a.txt", data).text(encoding)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Não há pão na estação.", "cp1252"),
        ("L'élève est très fier de sa mère.", "cp1252"),
        ("Zażółć gęślą jaźń, to jest polskie zdanie.", "cp1250"),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy.", "cp1250"),
        ("Привет, мир. Как дела?", "cp1251"),
        ("Καλημέρα, τι κάνεις σήμερα;", "cp1253"),
        ("今日はとても良い天気ですね。", "cp932"),
        ("今天天气很好，我们去公园散步吧。", "gb18030"),
    ],
)
def test_a_short_text_is_recognised_in_its_own_code_page(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_guess_is_stated_and_can_be_overridden():
    assert texts("a.txt", "Привет".encode("cp1251"), encoding="cp1251") == ["Привет"]
    (reading,) = opened(
        "a.txt", "¿Qué hora es? Son las cinco y el señor llegará pronto.".encode("cp1252")
    ).readings
    assert reading == "In a.txt, the encoding is cp1252, which gives '¿Qué'."


def test_windows_1252_that_holds_bytes_of_valid_utf_8():
    text = "Er sagte „Spaß“ zu ihr.\n“CAFÉ”\nHyvää päivää\n"
    assert decode(text.encode("cp1252")) == text


@given(st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="\ufeff")))
@example("ab,bЖb , baa,,aЖ b a ,Ж")
@example("encoding: cp1252 é")
@example("世" * CHUNK_BYTES)
def test_valid_utf_8_is_always_read_as_that(text):
    assert decode(text.encode()) == text


def test_a_character_beyond_the_first_chunk_decides_the_encoding():
    ending = "Über die Straße läuft ein Mädchen."
    for encoding in ("utf-8", "cp1252"):
        for padding in (CHUNK_BYTES - 40, 3 * CHUNK_BYTES):
            assert decode(
                ("a b\n" * padding)[:padding].encode() + ending.encode(encoding)
            ).endswith(ending)


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        ("plain".encode("utf-16-le"), None, "`encoding`"),
        (b"PK\x03\x04", None, "plain text"),
        ("café".encode() + b"\xff", "utf-8", "in line 1"),
        (b"a", "klingon", "no encoding 'klingon'"),
    ],
)
def test_what_is_not_text_is_refused(data, encoding, cause):
    with pytest.raises(InputError, match=cause):
        decode(data, encoding)
