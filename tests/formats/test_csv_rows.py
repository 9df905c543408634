import numpy as np
import pyarrow as pa
import pytest

from evenstep.formats import csv_rows


@pytest.fixture
def on_few_and_many_cores(monkeypatch):
    def write(columns, quotes):
        for cores in (2, 16):
            monkeypatch.setattr(csv_rows, "usable_cores", lambda cores=cores: cores)
            yield bytes(csv_rows.write_rows(columns, quotes=quotes))

    return write


def test_floats_of_every_size_are_spelled_as_arrow_spells_them(on_few_and_many_cores):
    random = np.random.default_rng(0)
    powers = 10.0 ** np.arange(-12, 23)
    sizes = [
        [0, np.nan, np.inf, 5e-324, np.finfo(float).max],
        *(powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), powers + 0.5),
        10 ** random.uniform(-8, 14, 30_000),
        random.normal(size=10_000).round(2),
        random.normal(size=10_000).astype(np.float32),
        random.integers(1, 2**33, 10_000) / 2.0 ** random.integers(0, 40, 10_000),
    ]
    values = np.concatenate(sizes)
    columns = [pa.array(values, from_pandas=True), pa.array(-values[::-1], from_pandas=True)]
    few, many = on_few_and_many_cores(columns, quotes=False)
    assert few == many


@pytest.mark.parametrize("quotes", [False, True])
@pytest.mark.parametrize("rows", [slice(None), slice(0, 1), slice(1, 2), slice(2, 4)])
def test_every_kind_of_column_is_written_as_arrow_writes_it(on_few_and_many_cores, quotes, rows):
    texts = pa.array(['a "b",\nc' if quotes else "a b", None, "", "é"])
    columns = [
        texts.dictionary_encode(),
        pa.array([1.5, None, 3, None]),
        pa.array([True, False, False, True]),
        pa.array([True, None, False, True]),
        pa.array([-1, None, 2**62, 0]),
        pa.array([7, 8, None, 7]).dictionary_encode(),
        pa.array([None] * 4, pa.string()).dictionary_encode(),
        texts.cast(pa.large_string()),
        texts,
    ]
    columns = [column[rows] for column in columns]
    few, many = on_few_and_many_cores(columns, quotes)
    assert few == many
