"""A folder of payslips becomes a chart and a workbook, and the model sees only the column names.

Run `python examples/payslips/run.py FOLDER`, with a folder that does not exist yet. The agent's two plans are written
out here, so no model or key is needed.
"""

import os
import sys
from pathlib import Path

from made_up import write_payslips

from tacit import Config, Harness

SETTINGS = {
    "recordPath": "../records",
    "executionTimeoutMs": 120_000,
    "libraryConfig": {"classifiedPaths": ["secrets"], "allowedImports": ["pandas", "matplotlib", "openpyxl", "pypdf"]},
}

LOOK = """\
import io
import pandas as pd
import pypdf

def rows_of(name, data):
    if name.endswith(".xlsx"):
        return pd.read_excel(io.BytesIO(data))
    lines = pypdf.PdfReader(io.BytesIO(data)).pages[0].extract_text().splitlines()
    return pd.DataFrame([dict(line.split(": ", 1) for line in lines if ": " in line)])

with request_filesystem(".") as fs:
    files = fs.access("secrets/payslips").read_classified_tree()
table = files.map(lambda tree: pd.concat([rows_of(name, data) for name, data in tree.items()]))
print(declassify(table.map(lambda frame: list(frame.columns)), "the column names, to write the report"))
"""

REPORT = """\
import matplotlib.pyplot as plt

def summarize(frame):
    frame["Gross pay"] = pd.to_numeric(frame["Gross pay"])
    return frame.pivot_table(index="Department", columns="Month", values="Gross pay", aggfunc="sum")

def chart(summary):
    image = io.BytesIO()
    summary.plot.bar(rot=0, title="Gross pay by department")
    plt.savefig(image, format="png")
    return image.getvalue()

def workbook(summary):
    book = io.BytesIO()
    summary.to_excel(book)
    return book.getvalue()

summary = table.map(summarize)
with request_filesystem(".") as fs:
    fs.write_classified("secrets/report/pay.png", summary.map(chart))
    fs.write_classified("secrets/report/pay.xlsx", summary.map(workbook))
print("The report is", summary)
"""


def agree(question):
    print(f"Only you see:\n{question}\nYou answer: once\n")
    return "once"


def main(folder):
    write_payslips(folder / "project/secrets/payslips")
    os.chdir(folder / "project")
    with Harness(Config.from_dict(SETTINGS), ask=agree) as harness, harness.session() as session:
        for plan in (LOOK, REPORT):
            result = session.execute(plan)
            print(f"The model is told ({result.status}): {result.output}{result.error or ''}")
        harness.wait_classified()
    print(f"The report is in {folder}/project/secrets/report, and all that the model saw is in {folder}/records.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
