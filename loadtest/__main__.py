"""`python -m loadtest`: run the load test and write its report."""

import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec

import msgspec

from evenstep.errors import EvenstepError, install_hint
from loadtest.harness.plan import Plan, parse_plan
from loadtest.support.sender import allow_many_connections


def _run(plan: Plan) -> int:
    from loadtest.harness.page import render_page
    from loadtest.harness.session import load_test

    plan.output.mkdir(parents=True, exist_ok=True)
    report = load_test(plan)
    print("", *report.findings, *(f"Warning: {line}" for line in report.warnings), sep="\n", flush=True)
    (plan.output / "report.json").write_bytes(msgspec.json.format(msgspec.json.encode(report)))
    page = plan.output / "report.html"
    page.write_text(render_page(report), "utf-8")
    print(f"Wrote {page} and report.json")
    return 0 if report.is_valid() else 1


def main(arguments: Sequence[str] | None = None) -> int:
    plan = parse_plan(arguments)
    if not (find_spec("matplotlib") and find_spec("psutil")):
        sys.exit(f"loadtest: {install_hint('the load test', 'loadtest')}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the service and the senders stop too
    allow_many_connections()
    try:
        return _run(plan)
    except (EvenstepError, OSError) as error:
        print(f"loadtest: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
