import csv
import io
import json

import openpyxl
import pyarrow.parquet
import pytest

from inference.files.ambiguity import AmbiguousFile
from inference.files.input_file import File
from inference.files.inputs import open_inputs
from inference.files.options import TextOptions
from inference.limits import NO_LIMITS


def opened(name, data, limits=NO_LIMITS, kind=TextOptions, **options):
    file = File.holding(name, data.encode() if isinstance(data, str) else data)
    return open_inputs([file], kind(**options), "", limits)


def entries(name, data, **options):
    return list(opened(name, data, **options).entries())


def texts(name, data, **options):
    return [entry.error or entry.text for entry in entries(name, data, **options)]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def suite(*items, predictions=("(2;%a%) < (2;%b%)",), name="mine"):
    """A SyntaxGym suite. Each item gives its conditions' regions."""

    def condition(name, texts):
        regions = [{"region_number": n, "content": text} for n, text in enumerate(texts, 1)]
        return {"condition_name": name, "regions": regions}

    return {
        "meta": {"name": name, "metric": "sum"},
        "region_meta": {"1": "subject", "2": "verb"},
        "predictions": [{"type": "formula", "formula": each} for each in predictions],
        "items": [
            {"item_number": n, "conditions": [condition(*each) for each in item.items()]}
            for n, item in enumerate(items, 1)
        ],
    }


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parquet(rows):
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), data)
    return data.getvalue()


def question(name, data, **options):
    with pytest.raises(AmbiguousFile) as asked:
        opened(name, data, **options)
    return asked.value


def after_one_answer(name, data, kind=TextOptions, **options):
    """Give the entries of the reading that a file's question offers first."""
    return entries(
        name, data, kind=kind, **question(name, data, kind=kind, **options).candidates[0]
    )
