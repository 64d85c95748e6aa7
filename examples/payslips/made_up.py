"""Writes a folder of payslips for people who do not exist: a PDF each for January, and a workbook for February."""

from pathlib import Path

from openpyxl import Workbook
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

COLUMNS = ("Employee", "Department", "Month", "Gross pay")
STAFF = [
    ("Odalys Quill", "Bindery", 4817),
    ("Tam Verrick", "Bindery", 3962),
    ("Ines Marlowe", "Dispatch", 5243),
    ("Pell Ashgrove", "Typesetting", 6158),
]
RAISE = 137


def write_pdf(path, lines):
    writer, content = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(595, 842)
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    fonts = DictionaryObject({NameObject("/F1"): font})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    content.set_data(("BT /F1 12 Tf 16 TL 72 770 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET").encode())
    page.replace_contents(content)
    writer.write(path)


def write_payslips(folder: Path):
    folder.mkdir(parents=True)
    workbook = Workbook()
    workbook.active.append(COLUMNS)
    for name, department, pay in STAFF:
        fields = zip(COLUMNS, (name, department, "2025-01", pay), strict=True)
        write_pdf(folder / f"{name} 2025-01.pdf", [f"{label}: {value}" for label, value in fields])
        workbook.active.append((name, department, "2025-02", pay + RAISE))
    workbook.save(folder / "2025-02.xlsx")
