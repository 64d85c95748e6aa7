"""allowedImports, with NumPy and pandas."""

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


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("packages")


@pytest.fixture(scope="module")
def analyst(root):
    library = {"allowedImports": ["numpy", "pandas"], "allowedRoots": [str(root)]}
    with Harness(Config.from_dict({"libraryConfig": library})) as harness:
        yield harness


@pytest.mark.parametrize(("expression", "expected"), ANALYSES.items())
def test_an_analysis_works_on_plain_data_and_inside_map(analyst, root, expression, expected):
    result = analyst.execute(f"""{START}
def load(text):
    return pd.read_csv(io.StringIO(text), parse_dates=["day"])
def analyse(frame):
    return str(({expression}))
with request_filesystem(".") as fs:
    fs.write_classified(".env.result", classify(SALES).map(load).map(analyse))
print(analyse(load(SALES)), end="")
""")
    assert (result.error, result.diagnostics, result.output) == (None, (), expected)
    assert (root / ".env.result").read_text() == expected


def test_numpy_does_not_repeat_the_templates_random_numbers(analyst):
    assert len({analyst.execute("import numpy\nnumpy.random.rand()").value for _ in range(3)}) == 3


def test_a_package_cannot_open_a_file(analyst, root):
    (root / ".env").write_text("KEY=hidden")
    result = analyst.execute(f"import pandas\nprint(pandas.read_csv({str(root / '.env')!r}))")
    assert result.status != "ok"
    assert "hidden" not in repr(result)


def test_a_package_that_is_not_allowed_is_rejected(harness):
    assert harness.execute("import numpy").diagnostics[0].code == "unsafe"


def test_a_missing_package_stops_start_up(harness_with):
    with pytest.raises(ConfigError, match="allowedImports: no_such_package is not installed"):
        harness_with(libraryConfig={"allowedImports": ["no_such_package"]})
