"""A Keras job trains on the simulated card, while the real window looks after it."""

import os
import shutil

import pytest

from gpumon.resource_files import resource
from tests.rig.simulated_card import simulated_card
from tests.rig.sinks import AlertList
from tests.rig.waiting import PATIENCE_S
from tests.rig.window import shown_text

SCRIPT = "python-input__keras.py"


@pytest.fixture
def host(monkeypatch):
    """The window gets the real agent, which sees the simulated card."""
    with simulated_card() as card:
        for name, value in card.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("TENSORFLOW", str(card.tensorflow))
        yield None


@pytest.mark.slow
@pytest.mark.cuda_builds
@pytest.mark.timeout(1500)  # The first run installs both frameworks.
def test_a_slow_loader_goes_from_its_alert_to_the_fix_and_to_times_faster(
    session, window, processes, click, see, qtbot, tmp_path
):
    project = shutil.copytree(resource("suite/jobs"), tmp_path / "project")
    alerts = AlertList(session.monitor)
    session.monitor.watch_everything()

    def train():
        return processes.start([os.environ["TENSORFLOW"], project / SCRIPT], cwd=project)

    slow = train()
    see(window, f"{SCRIPT} is keeping the GPU waiting")
    see(window, "slow_sine, common.py line")
    qtbot.waitUntil(lambda: bool(alerts), timeout=PATIENCE_S * 1000)
    assert [(each.topic, each.statement.cause) for each in alerts] == [("underfed", "python-input")]
    click(window, "Why?")
    for text in (
        "The GPU waits for data",
        "math.sin(value)",
        "times faster",
        "y = np.sin(x) * scale",
    ):
        see(window, text)
    click(window, "Back to the graphs")
    processes.end(slow)
    see(window, f"{SCRIPT} was killed")

    script = project / SCRIPT
    script.write_text(script.read_text().replace("slow_sine(x, 600)", "np.sin(x)"))
    train()
    qtbot.waitUntil(lambda: bool(session.monitor.jobs), timeout=PATIENCE_S * 1000)
    window.show_subject(session.monitor.jobs[0].key)
    see(window, "times faster than the last run")
    assert f"{SCRIPT} is using the GPU" in shown_text(window)
