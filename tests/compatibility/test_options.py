"""Each option has the same effect in a query string, `transform`, the client, a flag and a config."""

import io

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import evenstep
from evenstep.cli.main import main
from tests.compatibility import KEY, from_every_release

pytestmark = pytest.mark.filterwarnings("ignore::evenstep.errors.SkippedSeriesWarning")


def name_of(example):
    return "-".join([example.pipeline, *(f"{name}={value}" for name, value in example.options.items()), example.column])


def text_table(csv):
    types = dict.fromkeys(csv.partition("\n")[0].split(","), pa.string())
    return pyarrow.csv.read_csv(
        io.BytesIO(csv.encode()), convert_options=pyarrow.csv.ConvertOptions(column_types=types)
    )


def check(table, example):
    assert table.column_names[:2] == ["id", "timestamp"]
    if example.values is None:
        assert example.column not in table.column_names
    else:
        assert table[example.column].to_pylist() == pytest.approx(example.values, abs=1e-9)


@pytest.fixture(scope="module")
def client(configured):
    with evenstep.Client(configured.url, api_key=KEY) as connected:
        yield connected


@pytest.mark.parametrize(
    "example", from_every_release("examples") + from_every_release("pipeline_examples"), ids=name_of
)
def test_in_a_request(example, configured, client, config, tmp_path):
    headers = {"Content-Type": "text/csv", "Accept": "application/vnd.apache.arrow.stream"}
    reply = configured.client.post(
        f"/v1/pipelines/{example.pipeline}", params=example.options, content=example.csv, headers=headers
    )
    assert reply.status_code == 200, reply.text
    check(pa.ipc.open_stream(reply.content).read_all(), example)

    table = text_table(example.csv)
    check(evenstep.transform(table, example.pipeline, config=config, **example.options), example)
    check(client.run(example.pipeline, table, **example.options), example)

    (tmp_path / "in.csv").write_text(example.csv)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in example.options.items()]
    flags += ["--pipeline", example.pipeline, "--config", str(config), "-o", str(tmp_path / "out.parquet")]
    assert main(["run", str(tmp_path / "in.csv"), *flags]) == 0
    check(pq.read_table(tmp_path / "out.parquet"), example)


@pytest.mark.parametrize("example", from_every_release("examples"), ids=name_of)
def test_in_a_config(example, tmp_path):
    lines = ["[pipelines.fixed]", *(f"{name} = {value!r}" for name, value in example.options.items())]
    if example.pipeline != "preprocess":
        lines.append(f"model = {{ kind = '{example.pipeline}' }}")
    (tmp_path / "config.toml").write_text("\n".join(lines))
    check(evenstep.transform(text_table(example.csv), "fixed", config=tmp_path / "config.toml"), example)
