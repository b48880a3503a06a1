import csv
import io

import openpyxl

from inference.files.file import File
from inference.files.options import TextOptions
from inference.files.texts import open_texts
from inference.limits import NO_LIMITS


def opened(name, data, limits=NO_LIMITS, kind=TextOptions, **options):
    file = File.holding(name, data.encode() if isinstance(data, str) else data)
    return open_texts([file], kind(**options), "", limits)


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
