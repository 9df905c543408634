"""Small requests' latency while one client sends the reference workload without pause."""

import argparse

import numpy as np

from evenstep.formats.media import Media
from loadtest.support.bodies import json_request, table_request
from loadtest.support.measure import print_machine, report
from loadtest.support.service import Service
from loadtest.support.traffic import Load, Traffic
from loadtest.support.workload import reference_workload

_RATE = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=int, default=8, help="for each bulk format")
    flags = parser.parse_args()
    print_machine()
    table = reference_workload()
    small = json_request(reference_workload(1), "outliers")
    bulks = {media.name: table_request(table, media) for media in (Media.ARROW, Media.CSV, Media.JSON)}
    with Service(device=flags.device) as service:
        for name, bulk in bulks.items():
            with (
                Traffic(Load(service.port, bulk, flags.seconds + 1, 1)) as background,
                Traffic(Load(service.port, small, flags.seconds, 200, _RATE)) as foreground,
            ):
                outcomes = foreground.outcomes()
                bulk_counts = background.outcomes().counts()
            assert [*outcomes.counts(), *bulk_counts] == [200, 200]
            label = f"p99 beside {bulk_counts[200]} bulk requests in {name}"
            report(label, 1e3 * np.quantile(outcomes.latency_s, 0.99), "ms", at_most=50)


if __name__ == "__main__":
    main()
