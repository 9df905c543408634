"""The whole job over HTTP: the reference workload on one grid, three features, a torch model, a row for each id."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from evenstep.formats.media import Media
from loadtest.peers.with_pandas import with_pandas
from loadtest.support.bodies import table_request
from loadtest.support.measure import print_machine, report
from loadtest.support.raw_client import Connection
from loadtest.support.service import Service
from loadtest.support.workload import IDS, MINUTES, reference_workload

_WINDOW = 64
_INPUTS = ["value_zscore", "value_diff", "value_rolling_mean_12"]
_CONFIG = f"""[pipelines.risk]
step = "1min"
start = "2026-01-01T00:00:00Z"
end = "2026-01-01T06:40:00Z"
features = ["zscore", "diff", "rolling_mean:12"]
model = {{ kind = "torch", path = "risk.pt2", window = {_WINDOW}, inputs = {_INPUTS}, outputs = ["risk"] }}
"""


def export_network(folder: Path) -> torch.nn.Module:
    torch.manual_seed(0)
    layers = torch.nn.Flatten(), torch.nn.Linear(_WINDOW * len(_INPUTS), 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)
    network = torch.nn.Sequential(*layers).eval()
    example = torch.zeros(2, _WINDOW, len(_INPUTS))
    program = torch.export.export(network, (example,), dynamic_shapes=[{0: torch.export.Dim("series")}])
    torch.export.save(program, folder / "risk.pt2")
    return network


def expected_risk(network: torch.nn.Module, table: pa.Table) -> np.ndarray:
    grid = with_pandas(table.to_pandas())
    # No window reaches back to its series' start, so these need no grouping.
    grid = grid.assign(value_diff=grid["value"].diff(), value_rolling_mean_12=grid["value"].rolling(12).mean())
    windows = grid[_INPUTS].to_numpy(np.float32).reshape(IDS, MINUTES, -1)[:, -_WINDOW:]
    return network(torch.tensor(windows)).detach().numpy()[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = parser.parse_args().device
    table = reference_workload()
    print_machine()
    with tempfile.TemporaryDirectory() as folder:
        network = export_network(Path(folder))
        config = Path(folder, "config.toml")
        config.write_text(_CONFIG)
        with Service(device=device, config=config) as service:
            request = table_request(table, Media.ARROW, "risk", {})
            connection = Connection(service.port)
            reply = connection.call(request)
            risk = pa.ipc.open_stream(reply.body).read_all()["risk"]
            np.testing.assert_allclose(risk, expected_risk(network, table), atol=1e-3)
            ms = connection.median_ms(request, 21)
            report(f"the whole job, Arrow in and out, on {reply.headers['x-device']}", ms, "ms", at_most=50)
            print(f"  {connection.call(request).headers['server-timing']}")


if __name__ == "__main__":
    main()
