import runpy
import sys
from pathlib import Path

from tests.builders import BOX, day, detections

EXAMPLES = Path(__file__).parents[1] / "examples"


def printed_by(name, capsys):
    runpy.run_path(str(EXAMPLES / name))
    return capsys.readouterr().out.splitlines()


def test_first_forecast(capsys, monkeypatch):
    detections().to_csv("fires.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["", BOX, "fires.csv"])
    summary, path = printed_by("first_forecast.py", capsys)
    assert day(8) in summary
    assert Path(path).is_file()


def test_own_data(capsys):
    assert [line.split()[:2] for line in printed_by("own_data.py", capsys)[-2:]] == [
        ["1", "Near"],
        ["2", "Far"],
    ]


def test_python_api(capsys):
    assert any("Yesterday's fire" in line for line in printed_by("python_api.py", capsys))
