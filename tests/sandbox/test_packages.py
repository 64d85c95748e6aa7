"""allowedImports, with the packages that an analyst brings."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tacit import Config, ConfigError, Harness

pytestmark = pytest.mark.xdist_group("packages")

SALES = "day,shop,amount\n2024-01-01,a,1.5\n2024-01-02,b,2\n2024-02-01,a,4\n"
START = f"import io\nimport numpy as np, pandas as pd\nSALES = {SALES!r}\n"
ANALYSES = {
    "frame.groupby('shop').amount.sum().to_dict()": "{'a': 5.5, 'b': 2.0}",
    "frame.head(1).to_csv(index=False)": "day,shop,amount\n2024-01-01,a,1.5\n",
    "frame[['shop']].tail(1)": "  shop\n2    a",
    "frame.describe().loc['max', 'amount']": "4.0",
    "frame.set_index('day').amount.resample('MS').sum().tolist()": "[3.5, 4.0]",
    "frame.day.dt.tz_localize('UTC').dt.tz_convert('Asia/Tokyo').dt.hour.tolist()": "[9, 9, 9]",
    "frame.pivot_table(index='shop', values='amount').to_json()": '{"amount":{"a":2.75,"b":2.0}}',
    "frame.query('amount > 1.5').shop.str.upper().tolist()": "['B', 'A']",
    "frame.merge(frame, on='shop').shape, len(frame.to_html()) > 0": "((5, 5), True)",
    "frame.amount.rolling(2).mean().dropna().tolist()": "[1.75, 3.0]",
    "pd.read_json(io.StringIO('[{\"a\": 1}]')).a.item()": "1",
    "np.fft.fft([1, 1]).real.tolist()": "[2.0, 0.0]",
    "np.linalg.solve(np.eye(200) * 2, np.ones(200)).sum(), np.median([1, 3])": "(np.float64(100.0), np.float64(2.0))",
    "np.polynomial.Polynomial([1, 2])(3).item(), np.random.default_rng(0).integers(1, 2).item()": "(7.0, 1)",
    "np.loadtxt(io.StringIO('1 2')).tolist(), np.ma.masked_less([1, 2], 2).count().item()": "([1.0, 2.0], 1)",
}
TEN = "numpy pandas matplotlib openpyxl pyarrow sklearn docx PIL pypdf scipy"
# Each writes a file called `name`, and most read it back.
WORK = {
    "a.png": ("import matplotlib.pyplot as plt; plt.bar(t.shop, t.amount); plt.savefig(name)", b"\x89PNG"),
    "a.xlsx": ("t.to_excel(name); assert pd.read_excel(name).amount.sum() == 7.5", b"PK"),
    "a.parquet": ("t.to_parquet(name); assert pd.read_parquet(name).amount.sum() == 7.5", b"PAR1"),
    "b.parquet": (
        "import pyarrow.parquet as pq; t.to_parquet(name + 's', partition_cols=['shop']); "
        "a = pq.read_table(name + 's'); w = pq.ParquetWriter(name, a.schema); w.write_table(a); w.close(); "
        "assert pq.ParquetFile(name).metadata.num_rows == 3",
        b"PAR1",
    ),
    "a.csv": ("t.to_csv(name, index=False); assert len(pd.read_csv(name, engine='pyarrow')) == 3", b"day,"),
    "large.csv": (  # past 5 MB, pandas maps the file
        "Path(name).write_text('a,b\\n' + ('1,' + 'x' * 99 + '\\n') * 60_000); "
        "assert pd.read_csv(name).a.sum() == pd.read_csv(name, memory_map=True).a.sum() == 60_000",
        b"a,b",
    ),
    "two.npy": (
        "f = open(name, 'wb'); np.save(f, [1]); np.save(f, [2]); f.close(); f = open(name, 'rb'); "
        "assert [*np.load(f), *np.load(f), f.read(), *np.load(name, mmap_mode='r')] == [1, 2, b'', 1]",
        b"\x93NUMPY",
    ),
    "a.mtx": (  # C++ threads, which wait on futures
        "import scipy.io; scipy.io.mmwrite(name, np.eye(9)); assert scipy.io.mmread(name).sum() == 9",
        b"%%Matrix",
    ),
    "a.npy": ("np.save(name, t.amount); assert np.load(name).sum() == 7.5", b"\x93NUMPY"),
    "a.docx": ("import docx; docx.Document().save(name); docx.Document(name)", b"PK"),
    "a.jpg": ("from PIL import Image; Image.new('RGB', (9, 9)).save(name); Image.open(name).load()", b"\xff\xd8"),
    "a.pdf": (
        "import pypdf; w = pypdf.PdfWriter(); w.add_blank_page(9, 9); w.write(name); pypdf.PdfReader(name)",
        b"%P",
    ),
    "a.txt": (
        "from sklearn.cluster import KMeans; from scipy import fft; fft.fft2(np.ones((64, 64)), workers=2); "
        "Path(name).write_text(str(len(set(KMeans(2).fit(t[['amount']]).labels_))))",
        b"2",
    ),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(scope="module")
def analyst(root):
    library = {"allowedImports": TEN.split(), "allowedRoots": [str(root)]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tacit.sandbox.source.IMPORT_PATIENCE", 300)  # the machine may be busy
        with Harness(Config.from_dict({"executionTimeoutMs": 120_000, "libraryConfig": library})) as harness:
            yield harness


def test_an_analysis_works_on_plain_data_and_inside_map(analyst, root):
    result = analyst.execute(f"""{START}
import json
def load(text):
    return pd.read_csv(io.StringIO(text), parse_dates=["day"])
def analyse(frame):
    return json.dumps([{", ".join(f"str(({expression}))" for expression in ANALYSES)}])
with request_filesystem(".") as fs:
    fs.write_classified(".env.result", classify(SALES).map(load).map(analyse))
print(analyse(load(SALES)))
""")
    assert (result.error, result.diagnostics) == (None, ())
    assert json.loads(result.output) == json.loads((root / ".env.result").read_text()) == [*ANALYSES.values()]


@pytest.mark.parametrize("name", WORK)
def test_a_package_works_on_files_of_a_block_and_of_a_vault(analyst, root, name):
    work, start = WORK[name]
    result = analyst.execute(f"""{START}
import tempfile
from pathlib import Path
def make(t, name):
    {work}
def in_vault(text):
    with tempfile.TemporaryDirectory() as folder:
        make(pd.read_csv(io.StringIO(text)), folder + "/{name}")
        return Path(folder, {name!r}).read_bytes()
with request_filesystem(".") as fs:
    make(pd.read_csv(io.StringIO(SALES)), {name!r})
    fs.write_classified(".env.{name}", classify(SALES).map(in_vault))
""")
    assert (result.error, result.diagnostics, result.output) == (None, (), "")
    assert (root / name).read_bytes().startswith(start)
    assert (root / f".env.{name}").read_bytes().startswith(start)


def test_open_documents_go_from_one_map_to_the_next(analyst, root):
    result = analyst.execute(f"""{START}
import docx, pypdf
def saved(write):
    file = io.BytesIO()
    write(file)
    return file
def open_all(text):
    letter, pages = docx.Document(), pypdf.PdfWriter()
    letter.add_paragraph("Dear ")
    pages.add_blank_page(9, 8)
    workbook = pd.ExcelFile(saved(pd.read_csv(io.StringIO(text)).to_excel))
    return letter, letter.add_paragraph(), pypdf.PdfReader(saved(pages.write)).pages[0], workbook
def use(opened):
    letter, last, page, workbook = opened
    last.text = f"{{page.mediabox.height}} {{workbook.parse().amount.sum()}}"
    return "".join(each.text for each in docx.Document(saved(letter.save)).paragraphs)
with request_filesystem(".") as fs:
    fs.write_classified(".env.letter", classify(SALES).map(open_all).map(use))
""")
    assert (result.error, result.diagnostics) == (None, ())
    assert (root / ".env.letter").read_text() == "Dear 8.0 7.5"


def test_a_checkpoint_made_beside_a_packages_threads_can_use_the_package(analyst):
    read = "len(pd.read_parquet(io.BytesIO(pd.read_csv(io.StringIO(SALES)).to_parquet())))"
    with analyst.session() as session:
        assert session.execute(START + read).value == "3"
        for _ in range(2):
            assert session.execute("1 / 0").status == "error"
            assert session.execute(read).value == "3"


@pytest.fixture
def installed(tmp_path, monkeypatch, harness_with):
    """A harness that allows a package `made_up` with this source."""

    def install(source, **config):
        (folder := tmp_path / "site-packages/made_up").mkdir(parents=True)
        (folder / "__init__.py").write_text(source)
        (folder / "data.txt").write_text("its own")
        monkeypatch.syspath_prepend(folder.parent)
        return harness_with(libraryConfig={"allowedImports": ["made_up"]}, **config)

    return install


def test_a_session_outlives_a_packages_python_threads(installed):
    harness = installed("""
import concurrent.futures, importlib.resources, threading
pool = concurrent.futures.ThreadPoolExecutor(1)
def ask():
    return pool.submit(abs, -1).result()
def start():
    ask()
    threading.Thread(target=lambda: [None for _ in iter(int, 1) if False], daemon=True).start()
    return importlib.resources.files(__name__).joinpath("data.txt").read_text()
""")
    with harness.session() as session:
        assert session.execute("import made_up, random\nrandom.seed(1)\nmade_up.start()").value == "'its own'"
        first = session.execute("print(random.random())\n1 / 0").output
        assert session.execute("print(random.random())\nsum(range(10**6))").output == first
        assert session.execute("made_up.ask()").value == "1"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("raise ImportError('it lacks a part')", "cannot be imported: it lacks a part"),
        ("import threading, time\nthreading.Thread(target=time.sleep, args=[60]).start()", "leaves a thread running"),
        ("import time\ntime.sleep(60)", "took over 3 seconds"),
        ("import os\nos._exit(1)", "ended the process"),
    ],
)
def test_a_package_that_cannot_work_is_refused_with_the_reason(installed, monkeypatch, caplog, source, reason):
    monkeypatch.setattr("tacit.sandbox.source.IMPORT_PATIENCE", 3 if "took" in reason else 60)
    harness = installed(source)
    error = harness.execute("import made_up").error
    assert error.startswith("Nothing ran: allowedImports: made_up") and reason in error
    assert reason in caplog.text


def test_a_package_that_is_known_to_hang_stops_start_up(tmp_path, monkeypatch, harness_with):
    (tmp_path / "polars.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ConfigError, match=r"polars cannot work in the sandbox: .* threads"):
        harness_with(libraryConfig={"allowedImports": ["polars"]})


def test_a_snippet_that_names_no_package_does_not_wait_for_them(installed):
    harness = installed("import time\ntime.sleep(60)")
    with harness.session() as session:
        assert (harness.execute("1 + 1").value, session.execute("1 + 1").value) == ("2", "2")
    assert harness._pool.start(preloading=True).ready is None


def test_the_payslips_example(tmp_path):
    import openpyxl

    example = Path(__file__).parents[2] / "examples/payslips/run.py"
    output = subprocess.run([sys.executable, example, tmp_path / "run"], stdout=subprocess.PIPE, text=True).stdout
    assert output.count("The model is told (ok)") == 2, output
    report = tmp_path / "run/project/secrets/report"
    assert (report / "pay.png").read_bytes().startswith(b"\x89PNG")
    rows = list(openpyxl.load_workbook(report / "pay.xlsx").active.values)
    assert rows[1:] == [("Bindery", 8779, 9053), ("Dispatch", 5243, 5380), ("Typesetting", 6158, 6295)]
    (record,) = (tmp_path / "run/records").iterdir()
    events = [json.loads(line) for line in record.read_text().splitlines()]
    assert [(each["result"]["output"], each["result"]["value"]) for each in events if each["event"] == "result"] == [
        ("['Employee', 'Department', 'Month', 'Gross pay']\n", None),
        ("The report is Classified(***)\n", None),
    ]
    assert not any(word in record.read_text() for word in ("Quill", "Bindery", "2025-01"))


def test_numpy_does_not_repeat_the_templates_random_numbers(analyst):
    assert len({analyst.execute("import numpy\nnumpy.random.rand()").value for _ in range(3)}) == 3


def test_a_package_cannot_open_a_classified_file(analyst, root):
    (root / ".env").write_text("KEY=hidden")
    result = analyst.execute("import pandas\nwith request_filesystem('.'): print(pandas.read_csv('.' + 'ENV'.lower()))")
    assert result.status != "ok"
    assert "hidden" not in repr(result)


def test_a_package_that_is_not_allowed_is_rejected(harness):
    assert harness.execute("import numpy").diagnostics[0].code == "unsafe"


def test_a_missing_package_stops_start_up(harness_with):
    with pytest.raises(ConfigError, match="allowedImports: no_such_package is not installed"):
        harness_with(libraryConfig={"allowedImports": ["no_such_package"]})
