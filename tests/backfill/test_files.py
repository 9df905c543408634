import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evenstep
from evenstep.backfill import files
from evenstep.cli import backfill_parts
from tests.backfill.support import PIPELINES, assert_same_series, flags, in_parts, write_files

pytestmark = pytest.mark.usefixtures("small_partitions")


def write(folder, texts, suffix=".csv"):
    folder.mkdir(exist_ok=True)
    for number, text in enumerate(texts):
        (folder / f"{number}{suffix}").write_text(text)
    return folder


def rows_of(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


@pytest.mark.parametrize(("pipeline", "options"), PIPELINES)
def test_files_give_what_one_file_gives(history, tmp_path, run, pipeline, options):
    history.to_csv(tmp_path / "all.csv", index=False)
    expected, summary = run(tmp_path / "all.csv", *flags(pipeline, options))
    out, err = run(write_files(tmp_path / "in", history, 11, ".csv"), *flags(pipeline, options))
    assert out == expected
    counts = [line for line in summary.splitlines() if line.startswith(("series", "imputed", "anomalies"))]
    assert {"files:       11", *counts} <= set(err.splitlines())


@pytest.mark.parametrize(("pipeline", "options"), PIPELINES[1::2])
def test_a_folder_of_parquet_holds_the_result(history, tmp_path, run, pipeline, options):
    run(write_files(tmp_path / "in", history, 6), *flags(pipeline, options), "-o", f"{tmp_path}/out/")
    assert len(list((tmp_path / "out").iterdir())) > 1
    assert_same_series(pd.read_parquet(tmp_path / "out"), evenstep.transform(history, pipeline, **options))


def test_json_output_is_that_of_one_file(history, tmp_path, run):
    history.to_parquet(tmp_path / "all.parquet")
    options = ["--pipeline", "anomaly", "--only", "events"]
    run(tmp_path / "all.parquet", *options, "-o", tmp_path / "one.json")
    run(write_files(tmp_path / "in", history, 3), *options, "-o", tmp_path / "many.json")
    assert (tmp_path / "many.json").read_text() == (tmp_path / "one.json").read_text()


def as_series_json(part, path):
    entries = [
        {"id": name, "timestamps": rows["timestamp"].astype(str).tolist(), "values": {"x": rows["x"].tolist()}}
        for name, rows in part.groupby("id", sort=False)
    ]
    path.write_text(json.dumps({"series": entries}))


WRITERS = {
    ".csv.gz": lambda part, path: path.write_bytes(gzip.compress(part.to_csv(index=False).encode())),
    ".tsv": lambda part, path: part.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    ".csv": lambda part, path: part[["x", "timestamp", "id"]].to_csv(path, index=False, sep=";", decimal=","),
    ".ndjson": lambda part, path: part.to_json(path, orient="records", lines=True, date_format="iso"),
    ".split.json": lambda part, path: part.to_json(path, orient="split", date_format="iso"),
    ".json": as_series_json,
    ".feather": lambda part, path: part.reset_index(drop=True).to_feather(path),
    ".xlsx": lambda part, path: part.to_excel(path, index=False),
    ".parquet": lambda part, path: part.to_parquet(path),
}


@pytest.mark.parametrize("suffixes", [*([suffix] * 3 for suffix in WRITERS), list(WRITERS)], ids=" ".join)
def test_every_format_is_read_alone_and_beside_the_others(history, tmp_path, run, small_partitions, suffixes):
    small_partitions(400)
    history = history.iloc[:360]
    history.to_parquet(tmp_path / "all.parquet")
    (tmp_path / "in").mkdir()
    for number, (part, suffix) in enumerate(zip(in_parts(history, len(suffixes)), suffixes, strict=True)):
        WRITERS[suffix](part, tmp_path / "in" / f"{number}{suffix}")
    expected = run(tmp_path / "all.parquet")[0]
    assert run(tmp_path / "in", "--id-column", "id", "--value-columns", "x")[0] == expected


def days(name, dates, value="1"):
    return "".join(f"{name},{date},{value}\n" for date in dates)


UNCLEAR = [f"{day:02}/{month:02}/2025" for month in range(1, 8) for day in range(1, 13)]
WINTER = [f"{day:%Y-%m-%d}T00:00:00+01:00" for day in pd.date_range("2025-01-01", periods=80)]
SUMMER = [f"{day:%Y-%m-%d}T00:00:00+02:00" for day in pd.date_range("2025-04-01", periods=80)]
AT_MIDNIGHT = [f"{day:%Y-%m-%d} 00:00" for day in pd.date_range("2025-01-01", periods=80)]


def hours(name, date, numbers):
    return "".join(f"{name},{date},{hour},{hour}\n" for hour in numbers)


# A header, rows that can be read in two ways, the one file that shows which, and options.
INFERRED = {
    "day first": ("id,date,x", days("{}", UNCLEAR), days("z", [*UNCLEAR[:40], "13/04/2025", *UNCLEAR[40:]]), []),
    "decimal comma": ("id,date,x", days("{}", AT_MIDNIGHT, '"1,234"'), days("z", AT_MIDNIGHT, '"2,5"'), []),
    "thousands": ("id,date,x", days("{}", AT_MIDNIGHT, "1.234"), days("z", AT_MIDNIGHT, '"1.234,5"'), []),
    "zone of midnights": ("id,date,x", days("{}", WINTER), days("z", SUMMER), ["--pipeline=forecast", "--horizon=30"]),
    "not midnights": (
        "id,date,x",
        days("{}", WINTER),
        days("z", [*WINTER[:41], "2025-06-01T07:00+01:00", *WINTER]),
        [],
    ),
    "named zone": (
        "id,time_utc,x",
        days("{}", AT_MIDNIGHT),
        days("z", [*AT_MIDNIGHT[:41], "2025-01-01 07:00", *AT_MIDNIGHT]),
        ["--tz=America/Denver"],
    ),
    "hour ending": ("id,date,hour,x", hours("{}", "2025-01-01", range(2, 9)), hours("z", "2025-01-01", [23, 24]), []),
    "short day": (
        "id,date,HE,x",
        hours("{}", "2025-03-30", range(1, 9)),
        hours("z", "2025-03-30", range(9, 24)),
        ["--tz=Europe/Berlin"],
    ),
    "epoch, not dates": ("id,date,x", days("{}", [2030010100, 2030010110]), days("z", [2030019999]), []),
    "spelling": ("id,date,x", days("{}", ["11.11.2025", "12.11.2025"]), days("z", ["13.1.2025"]), ["--schema=input"]),
}


@pytest.mark.parametrize("case", INFERRED)
@pytest.mark.parametrize("sampled", [False, True])
def test_what_one_file_shows_holds_for_all(tmp_path, run, small_partitions, monkeypatch, case, sampled):
    header, unclear, clear, options = INFERRED[case]
    bodies = [unclear.replace("{}", name) for name in "abcdefg"]
    bodies.insert(2, clear)
    (tmp_path / "all.csv").write_text(f"{header}\n{''.join(bodies)}")
    small_partitions((tmp_path / "all.csv").stat().st_size // 50)
    if sampled:
        monkeypatch.setattr(files, "SAMPLE_FIELDS", 1)
    options = ["--step", "1h" if "date,x" not in header and "utc" not in header else "1d", *options]
    folder = write(tmp_path / "in", [f"{header}\n{body}" for body in bodies])
    assert run(folder, *options)[0] == run(tmp_path / "all.csv", *options)[0]


def test_an_hour_that_happens_twice_may_lie_in_two_files(tmp_path, run):
    halves = ["time,x\n2025-10-26 01:30,1\n2025-10-26 02:30,2\n", "time,x\n2025-10-26 02:30,3\n2025-10-26 03:30,4\n"]
    assert rows_of(run(write(tmp_path / "in", halves), "--tz", "Europe/Berlin", "--step", "1h")[0])["x"].tolist() == [
        1,
        2,
        3,
        4,
    ]


def test_ids_are_one_series_whatever_type_each_file_gives_them(tmp_path, run, small_partitions):
    small_partitions(4)
    (tmp_path / "0.csv").write_text("id,date,x\n 7 ,2025-01-01,1\n007,2025-01-01,9\nA7,2025-01-01,8\n")
    for day, ids in enumerate([pa.array([7]), pa.array([7.0]), pa.array(["7"]).dictionary_encode()], 2):
        pq.write_table(pa.table({"id": ids, "date": [f"2025-01-0{day}"], "x": [day]}), tmp_path / f"{day}.parquet")
    got = rows_of(run(tmp_path)[0])
    assert got.groupby("id")["x"].agg(list).to_dict() == {"7": [1, 2, 3, 4], "007": [9], "A7": [8]}


def test_types_may_widen_from_file_to_file(tmp_path, run):
    kinds = [
        ("s", pa.array([1], pa.int8())),
        ("ns", pa.array([None], pa.string())),
        ("ms", pa.array([2.5], pa.float32())),
    ]
    for day, (unit, values) in enumerate(kinds, 1):
        times = pa.array([pd.Timestamp(2025, 1, day)], pa.timestamp(unit))
        pq.write_table(pa.table({"time": times, "x": values}), tmp_path / f"{day}.parquet")
    assert rows_of(run(tmp_path)[0])["x"].tolist() == [1, 1.75, 2.5]


def test_files_may_have_dates_as_columns(tmp_path, run):
    texts = ["shop,2025-01-01,2025-01-02\na,1,2\nb,3,4\n", "shop,2025-01-04,2025-01-05\nb,8,9\na,4,5\n"]
    assert rows_of(run(write(tmp_path / "in", texts))[0])["value"].tolist() == [1, 2, 3, 4, 5, 3, 4, 6, 8, 9]


def test_folders_such_as_site_north_are_columns(history, tmp_path, run):
    dated = history.assign(date=history["timestamp"].dt.strftime("%Y-%m-%d"), year=2025).rename(columns={"id": "site"})
    dated.to_parquet(tmp_path / "in", partition_cols=["site", "year", "date"])
    (tmp_path / "in" / "_SUCCESS").touch()
    (tmp_path / "in" / "README.md").touch()
    for argument in (tmp_path / "in", f"{tmp_path}/in/**/*.parquet", f"{tmp_path}/in/*", f"{tmp_path}/in/**"):
        _, err = run(argument, "-o", f"{tmp_path}/out/")
        assert_same_series(pd.read_parquet(tmp_path / "out"), evenstep.transform(history))
        assert ("not read:    " in err) != str(argument).endswith("parquet")


def test_files_are_read_once_in_the_order_of_their_numbers(tmp_path, run):
    folder = write(tmp_path / "in", [f"date,x\n2025-01-01,{number}\n" for number in range(12)])
    for arguments, agg, expected in [
        ([folder], "last", 11),
        ([folder / "5.csv", folder / "2.csv"], "last", 2),
        ([folder, folder / "3.csv", f"{folder}/1*.csv"], "count", 12),
    ]:
        assert rows_of(run(*arguments, "--agg", agg)[0])["x"].tolist() == [expected]


def test_files_with_no_rows_are_passed_over(tmp_path, run, monkeypatch):
    monkeypatch.setattr(files, "SAMPLE_FIELDS", 1)
    folder = write(tmp_path / "in", ["", "date,x\n2025-01-01,1\n", "date,x\n", "\n", "date,x\n"])
    out, err = run(folder)
    assert rows_of(out)["x"].tolist() == [1]
    assert f"no rows:     {folder}/0.csv, {folder}/2.csv, {folder}/3.csv and 1 more" in err
    assert "no readings" in run(folder / "0.csv", folder / "2.csv", status=1)[1]


def test_empty_parquet_gives_the_columns(history, tmp_path, run):
    run(write_files(tmp_path / "in", history.iloc[:0], 2), "-o", f"{tmp_path}/out/")
    assert pq.read_table(tmp_path / "out").column_names == ["id", "timestamp", "x", "x_imputed"]


def test_a_large_parquet_file_is_read_by_row_groups(history, tmp_path, run):
    broken = history.assign(timestamp=history["timestamp"].mask(history.index == 4321))
    broken.to_parquet(tmp_path / "all.parquet", row_group_size=300)
    assert len(files.find_files([str(tmp_path / "all.parquet")], "utf-8").files) > 5
    _, err = run(tmp_path / "all.parquet", "--on-error", "skip", "-o", f"{tmp_path}/out/")
    assert f"all.parquet: series '{history['id'][4321]}', row 4322: the time" in err
    expected = evenstep.transform(history[history["id"] != history["id"][4321]])
    assert_same_series(pd.read_parquet(tmp_path / "out"), expected)


def test_a_folder_has_one_schema_if_only_some_series_need_finer_times(tmp_path, run, small_partitions):
    small_partitions(4)
    dates = pd.date_range("2025-01-01", periods=3).date
    sales = pd.DataFrame({"id": np.repeat(list("abcd"), 3), "day": np.tile(dates, 4), "x": 1.0}).iloc[:-2]
    options = {"horizon": 1, "schema": "input"}
    run(write_files(tmp_path / "in", sales, 2), *flags("forecast", options), "-o", f"{tmp_path}/out/")
    assert_same_series(pd.read_parquet(tmp_path / "out"), evenstep.transform(sales, "forecast", **options))


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.rename(columns={"x": "y"}), "it lacks 'x' and adds 'y'"),
        (lambda rows: rows.assign(y=1), "it adds 'y'"),
        (lambda rows: rows.assign(timestamp=1), "column 'timestamp' holds int64"),
        (lambda rows: rows.assign(timestamp=rows["timestamp"].dt.tz_localize("UTC")), "holds timestamp[us, tz=UTC]"),
        (lambda rows: rows.assign(x=["dry", *rows["x"].astype(str)[1:]]), "row 1: 'dry' in column 'x' is not a number"),
    ],
)
def test_an_error_names_the_file_that_disagrees(history, tmp_path, run, monkeypatch, sampled, change, words):
    if sampled:
        monkeypatch.setattr(files, "SAMPLE_FIELDS", 1)
    path = write_files(tmp_path / "in", history, 7) / "day-4.parquet"
    change(pd.read_parquet(path)).to_parquet(path)
    _, err = run(tmp_path / "in", "-o", f"{tmp_path}/out/", status=1)
    assert err.startswith(f"evenstep: {path}: ")
    assert words in err
    assert [each.name for each in tmp_path.iterdir()] == ["in"]


def test_columns_that_the_options_leave_out_may_differ(tmp_path, run):
    folder = write(tmp_path / "in", ["id,date,x\na,2025-01-01,1\n", "id,y,date,x\na,9,2025-01-02,2\n"])
    out, _ = run(folder, "--id-column", "id", "--time-column", "date", "--value-columns", "x")
    assert rows_of(out)["x"].tolist() == [1, 2]


def test_names_may_differ_in_letter_case(tmp_path, run):
    folder = write(tmp_path / "in", ["id,date,x\na,2025-01-01,1\n", "ID,Date,X\na,2025-01-02,2\n"])
    assert rows_of(run(folder)[0])["x"].tolist() == [1, 2]


def test_files_in_two_zones_need_tz(tmp_path, run):
    for number, zone in enumerate(["Europe/Berlin", "UTC"]):
        times = pd.to_datetime([f"2025-01-0{number + 1} 23:30"]).tz_localize(zone)
        pd.DataFrame({"time": times, "x": number}).to_parquet(tmp_path / f"{number}.parquet")
    assert "set tz" in run(tmp_path, status=1)[1]
    assert rows_of(run(tmp_path, "--tz", "Europe/Berlin", "--step", "1d")[0])["x"].tolist() == [0, 0.5, 1]


def test_an_error_gives_the_files_own_row(tmp_path, run):
    texts = ["id,date,x\na,2025-01-01,1\nb,2025-01-01,1\n", "id,date,x\na,2025-01-02,2\n,,\nb,2025-01-02,wet\n"]
    folder = write(tmp_path / "in", texts)
    cause = run(folder / "1.csv", status=1)[1].removeprefix("evenstep: ")
    assert run(folder, status=1)[1] == f"evenstep: {folder}/1.csv: {cause}"
    out, err = run(folder, "--on-error", "skip")
    assert rows_of(out)["id"].tolist() == ["a", "a"]
    assert f"skipped:     1 series\n  {folder}/1.csv: {cause}" in err


def test_a_damaged_file_is_named(history, tmp_path, run):
    path = write_files(tmp_path / "in", history, 3) / "day-1.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    assert f"{path}: the body is not a valid Parquet file" in run(tmp_path / "in", status=1)[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nothing-*.csv"], "no file matches nothing-*.csv"),
        (["in", "absent.csv"], "absent.csv"),
        (["in", "absent"], "No such file"),
        (["s3://bucket/*.parquet"], "is not a path"),
        (["in", "-o", "gs://bucket/out/"], "is not a path"),
        (["empty"], "no file ends in"),
        (["delta"], "deleted rows"),
        (["in", "-o", "out"], "a closing /"),
        (["in", "-o", "absent/out/"], "absent/out"),
        (["in", "--plot", "a.png"], "--plot takes one file"),
        (["in", "--url", "http://127.0.0.1:1"], "--url takes one file"),
        (["in", "--scheduler", "127.0.0.1:1"], "needs -o"),
        (["--explain", "in"], "'explain' does not apply"),
    ],
)
def test_mistakes_get_one_line(tmp_path, run, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in", ["date,x\n2025-01-01,1\n"])
    (tmp_path / "empty").mkdir()
    (tmp_path / "delta" / "_delta_log").mkdir(parents=True)
    (line,) = run(*arguments, status=1)[1].splitlines()
    assert words in line


def test_without_dask_it_says_what_to_install(tmp_path, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "dask", None)
    folder = write(tmp_path / "in", ["date,x\n2025-01-01,1\n"])
    assert "pip install '.[dask]'" in run(folder, status=1)[1]
    assert run(folder / "0.csv")[0]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_column_that_is_blank_in_the_sample_gets_its_role_from_the_other_files(
    history, tmp_path, run, monkeypatch, suffix
):
    monkeypatch.setattr(files, "SAMPLE_FIELDS", 1)
    noted = history.assign(remark=None, y=np.nan)
    noted.loc[1500, "remark"] = "recalibrated"
    noted.loc[1600:1700, "y"] = 2.5
    _, err = run(write_files(tmp_path / "in", noted, 7, suffix), "--on-error", "skip", "-o", tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), evenstep.transform(noted))
    assert "left out:    'remark'" in err


@pytest.mark.parametrize(("pipeline", "options"), [PIPELINES[0], PIPELINES[3], PIPELINES[-2]])
def test_a_partition_of_many_cells_runs_a_few_series_at_a_time(history, tmp_path, run, monkeypatch, pipeline, options):
    history.to_parquet(tmp_path / "all.parquet")
    monkeypatch.setattr(backfill_parts, "_MOST_CELLS", 800)
    expected = run(tmp_path / "all.parquet", *flags(pipeline, options))[0]
    assert run(write_files(tmp_path / "in", history, 2), *flags(pipeline, options))[0] == expected


def test_a_series_with_a_flawed_entry_is_skipped_in_every_file(tmp_path, run):
    good = [{"id": name, "timestamps": [0, 60], "values": [1, 2]} for name in "ab"]
    documents = [good, [{"id": "a", "timestamps": [120], "values": []}]]
    out, err = run(
        write(tmp_path / "in", [json.dumps({"series": each}) for each in documents], ".json"), "--on-error=skip"
    )
    assert rows_of(out)["id"].tolist() == ["b", "b"]
    assert "1.json: series 'a': it has 1 timestamps but 0 values" in err


@pytest.mark.parametrize("kind", [pa.binary(), pa.uuid()])
def test_ids_of_bytes_are_spelled_alike_in_every_file(tmp_path, run, small_partitions, kind):
    small_partitions(4)
    ids = [b"a" * 16, b"b" * 16, bytes(range(16))]
    (tmp_path / "in").mkdir()
    tables = [
        pa.table({"id": pa.array(ids[:count], kind), "time": [60 * count] * count, "x": [1] * count})
        for count in (1, 2, 3)
    ]
    for number, table in enumerate(tables):
        pq.write_table(table, tmp_path / "in" / f"{number}.parquet")
    pq.write_table(pa.concat_tables(tables), tmp_path / "all.parquet")
    assert run(tmp_path / "in")[0] == run(tmp_path / "all.parquet")[0]
