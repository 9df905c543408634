"""A whole load test: set up the target, the requests and their right answers, then do what the plan says."""

import contextlib
import io
import os
import statistics
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from shutil import which

from evenstep.errors import SetupError, quote, suggestion
from evenstep.frontend.openapi import describe
from evenstep.models.anomaly import AnomalySpec
from evenstep.models.forecast import ForecastSpec
from evenstep.models.outliers import OutliersSpec
from evenstep.plan.config import Pipeline, load_config
from evenstep.plan.samples import required_columns
from evenstep.plan.settings import load_settings
from loadtest.harness import wording
from loadtest.harness.checker import Checker, read_reply
from loadtest.harness.driver import Driver
from loadtest.harness.plan import Plan
from loadtest.harness.pool import Pool, build_pool
from loadtest.harness.report import Report
from loadtest.harness.run import Run
from loadtest.harness.search import find_capacity
from loadtest.harness.sweep import Setting, Trial, settings_to_try, sweep
from loadtest.harness.target import Target, start_service
from loadtest.harness.wrk import Agreement, wrk_rate
from loadtest.support.measure import print_machine
from loadtest.support.traffic import start_child

_WRK_ROUNDS = 9
_SWEEP_LOAD = 0.8
_SWEEP_LENGTH = 0.5


def load_test(plan: Plan) -> Report:
    if plan.mode == "wrk" and not which("wrk"):
        raise SetupError("--wrk needs the wrk program on the PATH")
    with contextlib.ExitStack() as stack:
        if plan.url is not None:
            config = load_config()
            config_path = None
            target = stack.enter_context(contextlib.closing(Target(plan.url)))
        else:
            settings, config = load_settings(plan.settings, os.environ)
            config_path = settings.config
            config.pipeline(plan.pipeline)  # raises for an unknown name, before a service is started
            print("Starting a service. The first start compiles its kernels.", flush=True)
            target = stack.enter_context(start_service(plan.settings))
        driver = _prepare(plan, target, config.pipelines.get(plan.pipeline), config_path)
        started = datetime.now(UTC).isoformat(timespec="seconds")
        against = driver.checker and driver.checker.against
        report = Report(started, plan.mode, _setup(plan, driver.pool, target), plan.p99_ms, plan.max_rate, against)
        print(*(f"{name}: {text}" for name, text in report.setup.items()), "", wording.HEADER, sep="\n", flush=True)
        if plan.generator_only:
            driver = replace(driver, target=_start_stub_server(driver, stack))
        _measure(driver, report)

    # The first service has stopped by now, since two would share the GPU's memory.
    if plan.sweep:
        current = Setting(settings.max_batch_size, settings.max_wait_ms)
        rate = report.capacity.rate if report.capacity else min(report.runs[0].achieved_per_s / 2, plan.max_rate)
        trial = partial(_trial, driver, float(f"{_SWEEP_LOAD * rate:.3g}"))
        report.sweep = sweep(trial, settings_to_try(current, plan.batch_sizes, plan.waits_ms))
    report.findings = wording.findings(report)
    report.warnings = wording.warnings(report)
    return report


def _prepare(plan: Plan, target: Target, local: Pipeline | None, config_path: object) -> Driver:
    listed = {each["name"]: each for each in target.get("/v1/pipelines", "pipelines")}
    if plan.pipeline not in listed:
        raise SetupError(f"there is no pipeline {quote(plan.pipeline)}; {suggestion(plan.pipeline, listed)}")
    fixed = {name: option["fixed"] for name, option in listed[plan.pipeline]["options"].items() if "fixed" in option}
    known = local is not None and (plan.url is None or describe(local) == listed[plan.pipeline])
    pool = build_pool(plan, fixed, required_columns(local if known else Pipeline(plan.pipeline, options=fixed)))
    first = pool.requests[0]
    target.call("POST", first.path, headers=first.headers, content=first.body)  # fail early, with the service's error
    if plan.generator_only:
        return Driver(plan, pool, target, None)

    read = partial(read_reply, media=plan.media, time_format=(fixed | pool.options).get("time_format", "iso"))
    # With --url, there is no telling whether `forecast` is the built-in model or Chronos.
    kernels = (type(None), OutliersSpec, AnomalySpec, *([ForecastSpec] if plan.url is None else []))
    if known and type(local.model) in kernels:
        return Driver(plan, pool, target, Checker.by_transform(pool, read, plan.pipeline, config_path))
    return Driver(plan, pool, target, Checker.by_service(pool, read, target))


def _setup(plan: Plan, pool: Pool, target: Target) -> dict[str, str]:
    with contextlib.redirect_stdout(io.StringIO()) as machine:
        print_machine()
    flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in plan.settings.items())
    where = plan.url or f"evenstep serve{flags}, on the generator's machine"
    limits = target.get("/v1/info", "limits")
    requests = pool.requests
    size = statistics.mean(len(request.body) for request in requests) / 1e3
    readings = statistics.mean(len(request.table) for request in requests)
    processes = "1 process" if plan.processes == 1 else f"{plan.processes} processes"
    setup = {
        "Service": f"{where}; version {target.get('/v1/info', 'version')} on {target.get('/v1/info', 'device')}",
        "Batching": str(Setting(limits["max_batch_size"], limits["max_wait_ms"])),
        "Pipeline": " ".join([plan.pipeline, *map("=".join, pool.options.items())]),
        "Requests": f"{len(requests)} distinct, from {pool.source}; each about {readings:,.0f} readings in "
        f"{size:,.1f} KB of {requests[0].headers['Content-Type']}",
        "Generator": f"{processes} on {machine.getvalue().strip()}",
    }
    return {name: os.fsencode(text).decode(errors="replace") for name, text in setup.items()}  # paths may not be UTF-8


def _start_stub_server(driver: Driver, stack: contextlib.ExitStack) -> Target:
    first = driver.pool.requests[0]
    port = 0
    reply = driver.target.call("POST", first.path, headers=first.headers, content=first.body)
    headers = {**reply.headers, "content-length": len(reply.content)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if name != "transfer-encoding")
    for _ in range(2 * driver.plan.processes):
        child = start_child("loadtest.harness.stub_server", stack)
        child.send((port, f"HTTP/1.1 200 OK\r\n{lines}\r\n".encode() + reply.content))
        port = child.recv()
    return stack.enter_context(contextlib.closing(Target(f"http://127.0.0.1:{port}")))


def _measure(driver: Driver, report: Report) -> None:
    plan = driver.plan

    def attempt(label: str, rate: float | None = None, length: float = 1, *, lead_in: bool = True) -> Run:
        run = driver.run(label, rate, length, lead_in=lead_in)
        report.runs.append(run)
        return run

    match plan.mode:
        case "rates":
            for rate in plan.rates:
                attempt("open", rate)
        case "closed":
            attempt("closed")
        case "wrk":
            # wrk runs for whole seconds, and has no lead-in. Alternating puts a machine's drift on both sides.
            load = driver.load(None, max(1, round(plan.seconds)))
            theirs = []
            for _ in range(_WRK_ROUNDS):
                attempt("closed", None, load.seconds / plan.seconds, lead_in=False)
                theirs.append(wrk_rate(str(driver.target.url), load, plan.processes))
                print(f"{'wrk':>8}{'-':>10}{wording.figure(theirs[-1]):>11}", flush=True)
            report.wrk = Agreement.of([run.achieved_per_s for run in report.runs], theirs)
        case "search":
            if not (peak := attempt("closed").achieved_per_s):
                raise SetupError(f"no request succeeded in {plan.seconds:g} s; raise --seconds or lower --connections")
            report.capacity = find_capacity(attempt, peak, plan.max_rate)


def _trial(driver: Driver, rate: float, setting: Setting) -> Trial:
    print(f"With {setting}:", flush=True)
    with start_service(driver.plan.settings | asdict(setting)) as target:
        driver = replace(driver, target=target)
        return Trial(setting, driver.run("closed", None, _SWEEP_LENGTH), driver.run("open", rate, _SWEEP_LENGTH))
