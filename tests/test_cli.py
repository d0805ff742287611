import pytest

from xaio_gpu.cli import main

from .conftest import why_no_gpu


def test_demo(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    assert "1,309 passengers" in out
    assert "gender is female" in out
    assert "38.2%" in out
    assert [str(file.resolve()) for file in tmp_path.iterdir()] == [out.split("browser: ")[1].strip()]


def test_info(capsys):
    assert main(["info"]) == 0
    out = capsys.readouterr().out
    assert "cpu    works" in out
    assert "numpy  works" in out
    reason = why_no_gpu()
    assert ("cuda   works" in out) == (reason is None)
    if reason:
        assert reason in out


def test_failure_is_one_line(capsys):
    if not why_no_gpu():
        pytest.skip("this machine has a GPU")
    assert main(["demo", "--backend", "cuda"]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert err.count("\n") == 1
