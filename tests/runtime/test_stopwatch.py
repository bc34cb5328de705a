from fedsim.runtime.run import stopwatch


def test_compiling_on_either_side_is_left_out(monkeypatch):
    now = {"clock": 100.0, "compiling": 5.0}
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: now["clock"])
    monkeypatch.setattr(stopwatch, "compile_seconds", lambda: now["compiling"])
    watch = stopwatch.Stopwatch(1.0)
    now.update(clock=110.0, compiling=8.0)
    assert watch.read(4.0) == 1 + 10 - 4
    now.update(clock=112.0)
    assert watch.read() == 9


def test_numba_reports_its_time():
    import numba

    before = stopwatch.compile_seconds()
    numba.njit(lambda: 1)()
    assert stopwatch.compile_seconds() > before
