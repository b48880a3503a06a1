import pytest

from inference.errors import InputError
from inference.files.file import CHUNK_BYTES, File

TEXT = "Zoë’s café\n\n  costs €5\n"


def decode(data, encoding=None):
    return File.holding("a.txt", data).text(encoding)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


def test_a_guess_is_reported_and_can_be_overridden(model, tmp_path, caplog):
    (tmp_path / "a.txt").write_text("Привет", encoding="cp1251")
    assert next(model.score_file(tmp_path / "a.txt", encoding="cp1251")).text == "Привет"
    assert "Windows" not in caplog.text
    model.score_file(tmp_path / "a.txt")
    assert "read as Windows-1252" in caplog.text


def test_a_character_beyond_the_first_chunk_decides_the_encoding():
    for encoding in ("utf-8", "cp1252"):
        for padding in (CHUNK_BYTES - 1, 3 * CHUNK_BYTES):
            assert decode(("a" * padding + "é").encode(encoding)).endswith("aé")


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        ("plain".encode("utf-16-le"), None, "--encoding"),
        (b"PK\x03\x04", None, "plain text"),
        ("café".encode() + b"\xff", None, "in line 1"),
        (b"a", "klingon", "no encoding 'klingon'"),
    ],
)
def test_what_is_not_text_is_refused(data, encoding, cause):
    with pytest.raises(InputError, match=cause):
        decode(data, encoding)
