"""Ten million rows of Parquet over HTTP, a row back for each id, decoded by cuDF and by pyarrow."""

import argparse
import re

from evenstep.formats.media import Media
from loadtest.support.bodies import table_request
from loadtest.support.measure import print_machine, report
from loadtest.support.raw_client import Connection
from loadtest.support.service import Service
from loadtest.support.workload import IDS, OPTIONS, reference_workload


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_machine()
    table = reference_workload(10 * IDS)
    orders = {"by id": table, "by time": table.sort_by("timestamp")}
    with Service(device="cuda") as with_cudf, Service(device="cuda", gpu_parquet_rows=0) as without:
        connections = {"cuDF": Connection(with_cudf.port), "pyarrow": Connection(without.port)}
        for order, rows in orders.items():
            request = table_request(rows, Media.PARQUET, options=OPTIONS | {"tail": 1})
            times = {}
            replies = {name: connection.call(request) for name, connection in connections.items()}
            assert replies["cuDF"].body == replies["pyarrow"].body
            for name, connection in connections.items():
                times[name] = connection.median_ms(request, 7, warm_ups=1)
                decode = re.search(r"decode;dur=(\d+)", connection.call(request).headers["server-timing"])[1]
                report(f"rows {order}, {len(request) / 1e6:.0f} MB, {name} (decode {decode} ms)", times[name], "ms")
            report(f"rows {order}: cuDF against pyarrow", times["pyarrow"] / times["cuDF"], "times", at_least=2)
        assert with_cudf.metrics()("stage_seconds_count", device="cpu", stage="decode") == 0
        report("GPU memory high-water mark with cuDF", with_cudf.metrics()("gpu_memory_high_water_bytes") / 1e6, "MB")


if __name__ == "__main__":
    main()
