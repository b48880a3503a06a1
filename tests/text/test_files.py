import pytest

from inference.errors import InputError
from inference.text.files import decode_text

TEXT = "Zoë’s café\n\n  costs €5\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode_text(TEXT.replace("\n", line_end).encode(encoding), "a.txt") == TEXT


def test_a_guess_is_reported_and_can_be_overridden(caplog):
    data = "Привет".encode("cp1251")
    assert decode_text(data, "a.txt", "cp1251") == "Привет"
    assert not caplog.text
    decode_text(data, "a.txt")
    assert "read as Windows-1252" in caplog.text


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        ("plain".encode("utf-16-le"), None, "--encoding"),
        (b"PK\x03\x04", None, "plain text"),
        ("café".encode() + b"\xff", None, "at byte 5"),
        (b"a", "klingon", "no encoding 'klingon'"),
    ],
)
def test_what_is_not_text_is_refused(data, encoding, cause):
    with pytest.raises(InputError, match=cause):
        decode_text(data, "a.txt", encoding)
