from loadtest.benchmarks.faults import main


def test_every_target_gets_a_verdict(capsys):
    main(["--sensors", "3", "--step", "5min"])
    lines = capsys.readouterr().out.splitlines()
    assert sum("meets" in line or "MISSES" in line for line in lines) == 13
    assert lines[1].startswith("spike of 12: caught at once")
    assert lines[1].endswith("meets at least 98")
