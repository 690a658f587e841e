"""Plans, users' own agents, resuming, failures and clusters."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from markdown_it import MarkdownIt

from emc_agents import EarlyClassifier
from emc_experiments.cli import main
from emc_gym import Cost
from emc_gym.models import LSTM

AGENTS = """
import os, pathlib, time
import numpy as np
from emc_agents import Threshold

class AtStep:
    def __init__(self, layout, model, step=2):
        self.time, self.when, self.n_labels = layout.time, step / model.horizon, model.n_labels
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.repeat(observation[:, self.time] >= self.when - 1e-6, self.n_labels, axis=1), state

class Broken(Threshold):
    def learn(self, *arguments):
        raise RuntimeError("no luck")

class Fatal(Threshold):
    def learn(self, *arguments):
        os._exit(1)

class Slow(Threshold):
    def learn(self, *arguments):
        pathlib.Path(os.environ["STARTS"], f"{self.seed}-{os.getpid()}").touch()
        time.sleep(0.4)
        return super().learn(*arguments)
"""
MAIN = "import sys; from emc_experiments.cli import main; sys.exit(main())"
COMMAND = [sys.executable, "-P", "-c", MAIN, "benchmark"]
SLOW = ["--dataset", "data.npz", "--agents", "mine:Slow", "--model", "lstm-untrained", "--seeds", "6"]


@pytest.fixture(autouse=True)
def folder(tmp_path, ragged, monkeypatch):
    np.savez(tmp_path / "data.npz", X=ragged.X, Y=ragged.Y, lengths=ragged.lengths)
    (tmp_path / "mine.py").write_text(AGENTS)
    (tmp_path / "starts").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STARTS", str(tmp_path / "starts"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    sys.modules.pop("mine", None)


def rows_in(folder):
    return json.loads((folder / "results.json").read_text())["rows"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_file_describes_the_product_of_its_lists(folder, ragged):
    (folder / "plans").mkdir()
    (folder / "plans/plan.toml").write_text("""
        datasets = ["../data.npz", {source = "evidence", name = "tiny", n_series = 40, length = 4}]
        models = ["lstm-untrained"]
        seeds = [3, 5]
        [[run]]
        agents = ["fixed", "threshold"]
        budgets = [0.3, 0.5]
        costs = [{}, {miss = 4}]
        [[run]]
        agents = ["mine:AtStep"]
        budgets = [0.3, 0.5]  # It takes none, so it runs once.
        settings = [{step = 1}, {step = 3}]
    """)
    assert main(["benchmark", "--config", "plans/plan.toml", "--out", "out"]) == 0
    rows = rows_in(folder / "out")
    assert len(rows) == 2 * 2 * (8 + 2)
    (row,) = (r for r in rows if (r["dataset"], r["settings"], r["seed"]) == ("data", {"step": 3}, 5))
    steps = np.minimum(ragged.split(5).test.lengths, 3)
    share_read = steps.sum() / ragged.split(5).test.lengths.sum()
    assert (row["env_steps"], row["scores"]["earliness"]) == (steps.sum(), pytest.approx(share_read))
    assert (row["data_sha256"], row["versions"]["numpy"]) == (ragged.fingerprint, np.__version__)
    np.testing.assert_allclose(row["halting"]["label 0"], np.bincount(steps - 1, minlength=7) / 6, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents = [", "not valid TOML"),
        ("agent = ['fixed']", "Unknown key 'agent'"),
        ("budgets = 0.2", "budgets must be an array"),
        ("agents = []", "agents must not be empty"),
        ("[run]\nseeds = 2", "double brackets"),
        ("run = []", "double brackets"),
        ("costs = [{mis = 2}]", "no 'mis'"),
        ("agents = ['fixed']\nsettings = [{depth = 2}]", "Cannot make the agent 'fixed'"),
        ("agents = ['mine:Absent']", "Cannot import the agent"),
        ("datasets = ['evidence', {source = 'evidence', length = 3}]", "a name of its own"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(text, message, folder, capsys):
    (folder / "plan.toml").write_text(text)
    assert main(["benchmark", "--config", "plan.toml"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_only_changed_cells_run_again_and_a_model_trains_once(folder, ragged, monkeypatch):
    trained = []
    fit = LSTM.fit
    monkeypatch.setattr(LSTM, "fit", lambda *given: trained.append(given) or fit(*given))

    def trainings(*more):
        trained.clear()
        arguments = ["--dataset", "data.npz", "--agents", "fixed,threshold,mine:AtStep", "--model", "lstm-untrained"]
        assert main(["benchmark", *arguments, "--out", "out", *more]) == 0
        return len(trained)

    assert [trainings(), trainings(), trainings("--seeds", "3"), trainings("--miss", "2")] == [1, 0, 2, 1]
    assert len(rows_in(folder / "out")) == 3
    (folder / "mine.py").write_text(AGENTS + "# Changed.")
    assert trainings() == 1
    for change in ({"X": ragged.X + 1}, {"groups": np.arange(60) // 2}):
        np.savez("data.npz", **{"X": ragged.X, "Y": ragged.Y, "lengths": ragged.lengths} | change)
        assert [trainings(), trainings()] == [1, 0]


def test_a_failing_cell_is_reported_and_the_others_go_on(folder, capsys):
    arguments = ["--dataset", "data.npz", "--agents", "mine:Broken,fixed", "--model", "lstm-untrained", "--out", "out"]
    assert main(["benchmark", *arguments]) == 1
    printed = capsys.readouterr()
    assert "Failed: data mine:Broken lstm-untrained seed 0: RuntimeError: no luck" in printed.err
    assert "1 of 2 cells failed" in printed.err
    assert "| fixed " in printed.out
    assert "Traceback" in (folder / "out/failures.txt").read_text()


def test_the_benchmark_and_the_report_say_the_same(folder):
    arguments = ["--dataset", "data.npz", "--agents", "fixed,threshold", "--model", "lstm-untrained", "--seeds", "2"]
    assert main(["benchmark", *arguments, "--out", "out"]) == 0
    assert main(["report", "out"]) == 0
    about_the_data, printed = (folder / "out/report.md").read_text(encoding="utf-8").split("\n\n", 1)
    assert about_the_data.endswith("Scored on the test split.")
    assert printed == (folder / "out/summary.md").read_text(encoding="utf-8")


def test_names_from_a_users_file_stay_text_in_the_printed_report(folder):
    lines = [f"{series},{step},{series % 3 + step}" for series in range(30) for step in range(3)]
    (folder / "_a_.csv").write_text("\n".join(["id,time,<b>x", *lines]))
    (folder / "labels.csv").write_text("\n".join(["id,<i>y", *(f"{series},{series % 2}" for series in range(30))]))
    (folder / "plan.toml").write_text("""
        datasets = [{source = "_a_.csv", labels = "labels.csv"}]
        agents = ["fixed"]
        models = ["lstm-untrained"]
    """)
    assert main(["benchmark", "--config", "plan.toml", "--out", "out"]) == 0
    text = (folder / "out/report.md").read_text(encoding="utf-8")
    html = MarkdownIt().enable("table").render(text)
    assert "<h3>_a_</h3>" in html
    assert "&lt;b&gt;x" in html
    assert "&lt;i&gt;y" in html


def test_a_worker_that_dies_is_named(folder):
    arguments = ["--dataset", "data.npz", "--agents", "mine:Fatal", "--model", "lstm-untrained", "--jobs", "2"]
    ended = subprocess.run(COMMAND + arguments, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "A worker process died" in ended.stderr.splitlines()[-1]


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_the_same_command_resumes(name, folder):
    def finished():
        return [json.loads(path.read_text())["rows"][0] for path in folder.glob("results/*/cells/*.json")]

    def listen():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(COMMAND + SLOW, stderr=subprocess.DEVNULL, preexec_fn=listen) as process:
        wait_for(lambda: len(finished()) >= 2)
        process.send_signal(getattr(signal, name))
    before = finished()
    assert process.returncode != 0
    assert len(before) < 6
    assert main(["benchmark", *SLOW]) == 0
    (out,) = folder.glob("results/*")
    assert [row["seed"] for row in rows_in(out)] == list(range(6))
    assert all(row in rows_in(out) and len(list(folder.glob(f"starts/{row['seed']}-*"))) == 1 for row in before)


def test_a_cluster_takes_own_modules_and_survives_a_lost_worker(folder, my_net, tmp_path_factory):
    own_module = ["--dataset", "data.npz", "--agents", "threshold", "--model", "my_net:Net"]
    elsewhere = tmp_path_factory.mktemp("workers")  # They see neither the data nor the agent's module.
    address, local = elsewhere / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file"]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *local, address]
        return subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")]
    processes += [
        start("worker", "--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0") for _ in range(2)
    ]
    try:
        scheduler = wait_for(lambda: address.exists() and address.read_text().endswith("}") and address.read_text())
        command = [*COMMAND, *SLOW, "--out", "cluster", "--scheduler", json.loads(scheduler)["address"]]
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        victim = int(wait_for(lambda: list(folder.glob("starts/*")))[0].name.split("-")[1])
        next(worker for worker in processes[1:3] if worker.pid == victim).kill()
        assert processes[-1].wait(120) == 0
        subprocess.run([*COMMAND, *own_module, "--out", "net", *command[-2:]], check=True, timeout=120)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert len(list(folder.glob("starts/*"))) > 6  # The lost cell began again.
    for options, remote in ((SLOW, "cluster"), (own_module, "net")):
        assert main(["benchmark", *options, "--out", "serial"]) == 0
        assert [row["scores"] for row in rows_in(folder / remote)] == [
            row["scores"] for row in rows_in(folder / "serial")
        ]


NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self, n_inputs, n_labels, width=3):
        super().__init__()
        self.cell, self.head = torch.nn.GRUCell(n_inputs, width), torch.nn.Linear(width, n_labels)
    def forward(self, x, state):
        hidden = self.cell(x, state)
        return hidden, self.head(hidden), hidden
"""
SWEEP = """
datasets = ["data.npz"]
[[run]]
agents = ["threshold"]
models = [
    "my_net:Net",
    { name = "my_net:Net", width = 5 },
    { name = "lstm", hidden_size = 4, pretraining = { epochs = 2 } },
]
[[run]]
agents = ["rhc"]
models = ["my_net:Net"]
settings = [{ training = { epochs = 2 } }]
[[run]]
agents = ["ppo"]
models = ["gru"]
settings = [{ reward = "outcome", steps = 20000 }, { reward = "shaped", steps = 20000 }]
"""


@pytest.fixture
def my_net(folder):
    (folder / "my_net.py").write_text(NET)
    yield folder / "my_net.py"
    sys.modules.pop("my_net", None)


def test_a_plan_sweeps_modules_and_their_settings(folder, my_net, capsys):
    (folder / "plan.toml").write_text(SWEEP)
    assert main(["benchmark", "--config", "plan.toml", "--out", "out"]) == 0
    rows = rows_in(folder / "out")
    assert [row["model"] for row in rows[:2]] == ["my_net:Net", "my_net:Net (width=5)"]
    assert len({row["scores"]["micro_auc"] for row in rows[:4]}) == 4
    assert [row["settings"]["reward"] for row in rows[4:]] == ["outcome", "shaped"]

    my_net.write_text(NET + "# Changed.")
    capsys.readouterr()
    assert main(["benchmark", "--config", "plan.toml", "--out", "out"]) == 0
    assert "3 of 6 cells are already" in capsys.readouterr().err


def test_train_and_predict_take_a_module_by_its_path(folder, my_net, capsys):
    assert main(["train", "data.npz", "--agent", "threshold", "--model", "my_net:Net", "--out", "model.emc"]) == 0
    assert main(["predict", "model.emc", "data.npz"]) == 1
    assert "--module my_module:Net" in capsys.readouterr().err
    assert main(["predict", "model.emc", "data.npz", "--module", "my_net:Net"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1 + 60 * 3


def test_the_commands_take_every_part_of_a_cost(folder):
    prices = ["--delay", "0.1,0.2,0.3", "--shared-delay", "0.2", "--loss", "subset"]
    assert main(["train", "data.npz", "--agent", "together", "--model", "lstm", "--out", "model.emc", *prices]) == 0
    assert EarlyClassifier.load("model.emc").cost == Cost(delay=[0.1, 0.2, 0.3], shared_delay=0.2, loss="subset")

    assert main(["benchmark", "--dataset", "shared", "--agents", "optimal", "--delay", "0.2", "--out", "out"]) == 0
    [row] = rows_in(folder / "out")
    assert (row["prices"]["delay"], row["prices"]["shared_delay"]) == (0.2, 0.18)  # The task keeps what is not given.
    assert row["scores"]["cost"] == pytest.approx(row["scores"]["error_cost"] + 0.2 * row["scores"]["earliness"])
