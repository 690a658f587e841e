"""Events, rare labels, classes and honest scores, through the commands."""

import io
import re
import sys
from contextlib import redirect_stdout
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score, roc_curve

from emc_agents import EarlyClassifier
from emc_agents.estimator import report_curves
from emc_experiments.cli import main
from emc_gym import Cost, Dataset, load

CASES = Path(__file__).parents[1] / "emc_gym" / "data" / "tables" / "cases"
TELEMETRY = [CASES / "telemetry.csv", "--id", "machineID", "--time", "datetime", "--label-columns", "failure"]
HOSTILE = "<script>alert($x$)</script>"


def run(*arguments, status=0):
    with redirect_stdout(io.StringIO()) as printed:
        assert main(list(map(str, arguments))) == status
    return printed.getvalue()


def train(folder, *arguments):
    return run("train", *arguments, "--out", folder / "m.emc", "--jobs", "1"), folder / "m.emc"


def predict(model, *arguments):
    rows = pd.read_csv(io.StringIO(run("predict", model, *arguments)), dtype={"series": str, "label": str})
    return rows.sort_values(["series", "label"], kind="stable", ignore_index=True)


def written(path, table):
    table.to_csv(path, index=False)
    return path


def as_table(X, **columns):
    """`X [N, T]`, with columns that have a value for each series."""
    n_series, n_steps = X.shape
    table = pd.DataFrame({"id": np.arange(n_series).repeat(n_steps), "time": np.tile(np.arange(n_steps), n_series)})
    return table.assign(x=X.ravel(), **{name: np.repeat(values, n_steps) for name, values in columns.items()})


def value(cell):
    return float(cell.split()[0])


@pytest.fixture
def piped(monkeypatch):
    def piped(model, path, *options):
        rows = io.BytesIO(Path(path).read_bytes())
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read1=lambda _: rows.read(3000))))
        return predict(model, "-", *options)

    return piped


def same(left, right):
    pd.testing.assert_frame_equal(left, right, check_dtype=False, atol=2e-4)


def wearing_out(seed, n_machines, longest=30):
    """Interleaved machines that fail four times each, and are then as new. Wear shows in the last 8 rows."""
    rng = np.random.default_rng(seed)
    tables = []
    for machine in range(n_machines):
        left = np.concatenate([np.arange(life)[::-1] for life in rng.integers(14, longest, 5)])[:-12]
        wear = np.maximum(8 - left, 0) + rng.normal(0, 0.3, len(left))
        tables.append(pd.DataFrame({"id": f"m{machine}", "time": range(len(left)), "wear": wear, "label": left == 0}))
    return pd.concat(tables).sort_values("time", kind="stable")


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    printed, model = train(folder, written(folder / "old.csv", wearing_out(0, 12)), "--lead", "5")
    table = wearing_out(1, 4, longest=70)
    return SimpleNamespace(printed=printed, model=model, table=table, new=written(folder / "new.csv", table))


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Two labels that cannot be told for sure, one of which has a name that is markup."""
    folder = tmp_path_factory.mktemp("noisy")
    rng = np.random.default_rng(0)
    Y = rng.random((1400, 2)) < [0.3, 0.5]
    table = as_table(Y[:, :1] + rng.normal(size=(1400, 4)), **{"label:a": Y[:, 0], f"label:{HOSTILE}": Y[:, 1]})
    table["y"] = Y[:, 1].repeat(4) + rng.normal(size=len(table))
    old = written(folder / "old.csv", table[table["id"] < 700])
    printed, model = train(folder, old, "--recall", "0.9", "--report", folder / "page.html")
    new = written(folder / "new.csv", table[table["id"] >= 700])
    return SimpleNamespace(folder=folder, printed=printed, model=model, old=old, new=new, Y=Y[700:])


def test_a_rare_label_is_raised_unless_a_price_is_given(tmp_path):
    files = CASES / "rare.csv", "--labels", CASES / "rare_labels.csv"
    printed, model = train(tmp_path, *files)
    assert predict(model, CASES / "rare.csv")["decision"].sum() >= 3
    assert float(re.search(r"Prices: miss ([\d.]+)", printed)[1]) > 3
    assert "Prices: miss 1, false alarm 2, delay 0.3." in train(tmp_path, *files, "--false-alarm", "2")[0]


def test_a_rare_label_with_late_evidence_is_caught(tmp_path, tables_in):
    rng = np.random.default_rng(0)
    Y = np.column_stack([np.arange(1500) % 50 == 0, rng.random((1500, 2)) < 0.4])
    X = rng.normal(size=(1500, 10, 3)) + Y[:, None] * np.array([[0, 1, 1]] * 3 + [[8, 1, 1]] * 7)
    np.savez(tmp_path / "old.npz", X=X[:1000], Y=Y[:1000])
    np.savez(tmp_path / "new.npz", X=X[1000:], Y=Y[1000:])
    _, model = train(tmp_path, tmp_path / "old.npz")
    run("retune", model, "--max-accuracy-loss", "0.02", "--out", tmp_path / "certified.emc")
    for each, least in ((model, 0.9), (tmp_path / "certified.emc", 0.75)):
        assert value(tables_in(run("evaluate", each, tmp_path / "new.npz"))[0]["Recall"][0]) > least


@pytest.mark.parametrize("one_very_long", [False, True])
def test_a_budget_is_a_share_of_the_readings_however_long_a_few_series_are(tmp_path, piped, one_very_long):
    stays = CASES / "long_stays.csv"
    if one_very_long:
        rng = np.random.default_rng(0)
        truth = np.arange(300) % 2
        short = as_table(truth[:, None] + rng.normal(size=(300, 12)), label=truth)
        long = as_table(rng.normal(size=(1, 1200)), label=[0]).assign(id=300)
        stays = written(tmp_path / "stays.csv", pd.concat([short, long]))
    _, model = train(tmp_path, stays, "--budget", "0.2")
    decisions = predict(model, stays)
    assert 0.12 < decisions["step"].sum() / len(pd.read_csv(stays)) < 0.3
    assert piped(model, stays)["decision"].notna().mean() > 0.9


@pytest.mark.parametrize(
    ("arguments", "facts", "positives"),
    [
        ([CASES / "run_to_failure.csv", "--window", "10"], ["9 last ones are shorter"], [10]),
        ([*TELEMETRY, "--labels", CASES / "failures_one_each.csv", "--window", "7"], ["24 windows"], [4]),
        ([*TELEMETRY, "--labels", CASES / "failures.csv", "--window", "7", "--blank-is-no"], ["24 windows"], [2, 2]),
        (
            [CASES / "stays", "--time", "ICULOS", "--label-columns", "SepsisLabel"],
            ["Series: 12\n", "4 series have an onset", "The lead is"],
            [4],
        ),
        (
            [CASES / "runs/pumpA/0.csv", "--time", "datetime", "--label-columns", "anomaly", "--window", "2"],
            ["split in time", "Scores on 2 held-out series, which are the latest"],
            [4],
        ),
    ],
)
def test_train_keeps_every_event_and_scores_some(tmp_path, tables_in, arguments, facts, positives):
    printed, model = train(tmp_path, *arguments)
    counts, scores, *_ = tables_in(printed)
    assert [fact for fact in facts if fact not in printed] == []
    assert counts["Yes"].astype(int).tolist() == positives
    assert value(scores["Positives"][0]) > 0
    labels = arguments[arguments.index("--labels") :][:2] if "--labels" in arguments else []
    again = run("evaluate", model, arguments[0], *labels)
    assert list(map(value, tables_in(again)[0]["Positives"][:-1])) == positives
    assert "The model was trained on some of these series" in again


def test_two_words_are_one_target_whose_row_shows_that_it_is_never_said(tmp_path, tables_in):
    words = np.where(np.arange(200) % 7 == 0, "deviant", "regular")
    path = written(tmp_path / "r.csv", as_table(np.random.default_rng(0).normal(size=(200, 3)), label=words))
    printed, model = train(tmp_path, path, "--miss", "1")
    scores = tables_in(printed)[1].set_index("Class")
    assert (value(scores["Recall"]["deviant"]), "Micro-F1" in printed) == (0, False)
    assert "No positive of 'deviant' was caught" in printed
    assert predict(model, path)["label"].tolist() == ["regular"] * 200
    _, model = train(tmp_path, path, "--recall", "0.8")
    assert tables_in(run("evaluate", model, path))[0]["Positives"].tolist() == ["29 of 200", ""]


def test_every_failure_gets_its_own_alarm_from_a_file_a_table_of_events_and_a_pipe(machines, piped, tmp_path):
    assert "a recording starts afresh after each" in machines.printed
    decisions = predict(machines.model, machines.new)
    failures = machines.table[machines.table["label"]].sort_values(["id", "time"])
    alarms = decisions[decisions["decision"] == 1]
    assert alarms["series"].tolist() == [f"m{machine}#{life}" for machine in range(4) for life in range(1, 5)]
    assert set(failures["time"].to_numpy() - alarms["time"].to_numpy()) <= set(range(2, 9))
    assert alarms["step"].max() > EarlyClassifier.load(machines.model).horizon_
    assert decisions[decisions["decision"] == 0]["forced"].tolist() == [1] * 4

    ongoing = predict(machines.model, machines.new, "--ongoing")
    same(ongoing.dropna(), alarms)
    same(piped(machines.model, machines.new), ongoing)
    bare = written(tmp_path / "bare.csv", machines.table.drop(columns="label"))
    events = "--labels", written(tmp_path / "events.csv", failures[["id", "time"]])
    same(predict(machines.model, bare, *events), decisions)
    same(piped(machines.model, bare, *events), ongoing)


def test_a_monitor_that_is_resumed_still_starts_afresh_after_an_event(machines, tmp_path):
    classifier = EarlyClassifier.load(machines.model)
    made = []
    for part in np.array_split(np.arange(len(machines.table)), 9):
        monitor = classifier.monitor(tmp_path / "state" if made else None)
        made.append(monitor.update(machines.table.iloc[part]))
        monitor.save(tmp_path / "state")
    live = pd.concat([*made, monitor.end()]).sort_values("series", ignore_index=True)
    same(live.astype({"forced": int}), predict(machines.model, machines.new))


def test_rows_that_do_not_tell_of_their_events_get_a_note(machines, piped, tmp_path, capsys):
    bare = written(tmp_path / "bare.csv", machines.table.drop(columns="label"))
    assert len(predict(machines.model, bare)) == len(piped(machines.model, bare)) == 4
    assert capsys.readouterr().err.count("give a table of the events with --labels") == 2


def test_evaluate_counts_alarms_that_come_after_their_event_as_misses(machines, tmp_path, tables_in):
    scores, timing, *_ = tables_in(run("evaluate", machines.model, machines.new))
    assert (scores["Positives"][0], value(scores["Caught in time"][0]), timing["Late"][0]) == ("16 of 20", 1, "0")
    assert 3 <= value(timing["Warning time"][0]) <= 7
    # These events last for their final ten rows, so they have begun before there is any sign.
    failing = machines.table.groupby("id")["label"].transform(lambda rows: rows[::-1].rolling(10, 1).max()[::-1])
    sooner = written(tmp_path / "sooner.csv", machines.table.assign(label=failing.to_numpy()))
    printed = run("evaluate", machines.model, sooner, "--report", tmp_path / "page.html")
    scores, timing, *_ = tables_in(printed)
    assert (value(scores["Caught in time"][0]), timing["Late"][0]) == (0, "16")
    assert "No positive of 'label' was caught" in (tmp_path / "page.html").read_text().replace("&#x27;", "'")


def test_a_trace_has_every_step_and_agrees_with_the_decisions(machines):
    trace = predict(machines.model, machines.new, "--trace")
    assert len(trace) == len(machines.table)
    first = trace.dropna().groupby("series", as_index=False).first()
    same(first, predict(machines.model, machines.new)[trace.columns])
    assert trace["probability"][trace["step"] < 4].max() < 0.2


def test_evaluate_gives_scikit_learns_scores_of_the_decisions(noisy, tables_in):
    printed = run("evaluate", noisy.model, noisy.new)
    scores, timing, *_ = tables_in(printed)
    decisions = predict(noisy.model, noisy.new).astype({"series": int}).sort_values("series")
    for row, name in enumerate(["a", HOSTILE]):
        own = decisions[decisions["label"] == name]
        truth = noisy.Y[:, row]
        expected = {
            "Positives": truth.sum(),
            "Recall": recall_score(truth, own["decision"]),
            "Precision": precision_score(truth, own["decision"]),
            "False alarms": own["decision"][~truth].sum(),
            "AUC": roc_auc_score(truth, own["probability"]),
            "Wrong if always no": truth.mean(),
        }
        assert {title: value(scores[title][row]) for title in expected} == pytest.approx(expected, abs=0.006)
        assert expected["Recall"] == pytest.approx(0.9, abs=0.07)
        assert float(timing["Forced"][row][:-1]) == pytest.approx(100 * own["forced"].mean(), abs=0.51)


def test_a_report_is_the_same_from_a_file_a_frame_a_data_set_and_arrays(noisy):
    classifier = EarlyClassifier.load(noisy.model)
    data = load(noisy.new)
    report = classifier.report(noisy.new)
    for inputs in ([pd.read_csv(noisy.new)], [data], [data.X, data.Y]):
        assert classifier.report(*inputs).labels == report.labels
    assert "{:.2f} [{:.2f}, {:.2f}]".format(*report.labels["a"].recall) in str(report)
    rates, recalls, _ = roc_curve(noisy.Y[:, 0], report.result.decisions.proba[:, 0], drop_intermediate=False)
    drawn = np.column_stack(report_curves.recall_curves(report)[0]).round(9)
    assert set(map(tuple, drawn)) <= set(zip(rates.round(9), recalls.round(9), strict=True))
    assert np.trapezoid(drawn[:, 1], drawn[:, 0]) == pytest.approx(report.labels["a"].auc.value, abs=0.005)


def test_a_model_of_arrays_is_scored_on_a_table_of_events(machines):
    data = load(machines.new)
    arrays = Dataset(data.X, data.Y, onsets=data.onsets, feature_names=["wear"])
    classifier = EarlyClassifier(lead=5, cost=Cost(), n_jobs=1).fit(arrays)
    (scores,) = classifier.report(machines.new).labels.values()
    assert (scores.caught, scores.negatives) == (16, 4)


def test_the_page_stands_alone_and_shows_names_as_text(noisy, tables_in):
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((noisy.folder / "page.html").read_text(encoding="utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert [found["src"][:15] for tag, found in tags if "src" in found] == ["data:image/png;"] * 3
    assert set(tables_in(noisy.printed)[1].iloc[1]) <= set(texts)
    assert HOSTILE in texts


@pytest.mark.parametrize("on_new_series", [False, True])
def test_retune_moves_a_saved_model_to_a_false_alarm_rate(noisy, tmp_path, on_new_series):
    run("retune", noisy.model, *[noisy.new] * on_new_series, "--false-alarm-rate", "0.05,0.3", "--out", tmp_path / "m")
    said = EarlyClassifier.load(tmp_path / "m").predict(load(noisy.new))
    rates = [said[~noisy.Y[:, label], label].mean() for label in range(2)]
    assert rates == pytest.approx([0.05, 0.3], abs=0.03 if on_new_series else 0.07)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("retune {model} --recall 0.5 --out {model}", "is an input"),
        ("evaluate {model} {new} --report {new}", "is an input"),
        ("evaluate {model} {new} --report {model}", "is an input"),
        ("evaluate {model} {new} --labels {old} --report {old}", "is an input"),
        ("train {old} --out {folder}/other --report {old}", "is an input"),
        ("train {old} --out {model} --report {model}", "would both write"),
        ("predict {model} {new} --trace --out {new}", "is an input"),
        ("predict {model} {new} --labels {old} --out {old}", "is an input"),
        ("predict {model} - --trace", "whole files"),
        ("predict {model} {new} --labels {old}", "leave out --labels"),
        ("train {old} --lead 3 --out {model}", "--onset last-row if each recording ends in its event"),
    ],
)
def test_a_refused_command_names_the_cause_and_changes_no_file(noisy, capsys, command, message):
    before = {path: path.read_bytes() for path in noisy.folder.iterdir()}
    run(*(word.format(**vars(noisy)) for word in command.split()), status=1)
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in noisy.folder.iterdir()} == before


def test_engines_are_warned_in_their_last_cycles_live_as_from_the_file(public_data, tmp_path, piped):
    path = public_data / "raw" / "cmapss_train_FD001.txt.gz"
    if not path.exists():
        pytest.skip("C-MAPSS is not among the public data sets")
    _, model = train(tmp_path, path, "--columns", "id,time", "--onset", "last-row", "--lead", "30")
    data = load(path, columns=["id", "time"], onset="last-row")
    held_out = data.divide([0.8])[1]
    assert not EarlyClassifier.load(model).agent_.model_.has_seen(held_out)
    rows = pd.read_csv(path, sep=r"\s+", header=None)
    rows[rows[0].astype(str).isin(held_out.ids)].sort_values(1).to_csv(
        tmp_path / "new.txt", sep=" ", header=False, index=False
    )
    decisions = predict(model, tmp_path / "new.txt")
    cycles_left = decisions["series"].map(dict(zip(data.ids, data.lengths, strict=True))) - decisions["step"]
    assert decisions["decision"].tolist() == [1] * 20
    assert (cycles_left < 50).mean() >= 0.9
    same(piped(model, tmp_path / "new.txt"), decisions)


@pytest.mark.parametrize("name", ["class_numbers.csv", "class_names.csv"])
def test_each_series_gets_one_of_its_classes_from_a_file_a_pipe_and_a_monitor(name, tmp_path, piped, tables_in):
    table = pd.read_csv(CASES / name, dtype={"label": str})
    truth = table.groupby("id")["label"].first()
    printed, model = train(tmp_path, CASES / name)
    assert tables_in(printed)[1]["Class"].tolist() == sorted(set(truth))
    decisions = predict(model, CASES / name)
    assert (decisions["series"].tolist(), decisions["label"].nunique()) == (truth.index.tolist(), 4)
    assert np.mean(decisions["label"].to_numpy() == truth.to_numpy()) > 0.7
    same(piped(model, CASES / name), decisions)
    live = EarlyClassifier.load(model).monitor().update(table).sort_values("series", ignore_index=True)
    same(live.astype({"forced": int}), decisions)
    two = written(tmp_path / "two.csv", table[table["label"] <= sorted(set(truth))[1]])
    positives = tables_in(run("evaluate", model, two))[0]["Positives"]
    assert list(map(value, positives)) == [*truth.value_counts().sort_index()[:2], 0, 0]


def test_a_small_shift_of_a_large_counter_is_seen_in_a_file_and_on_a_pipe(tmp_path, piped):
    rng = np.random.default_rng(0)
    truth = np.arange(160) % 2
    table = as_table(1e9 + 4 * truth[:, None] + rng.normal(size=(160, 6)), label=truth)
    _, model = train(tmp_path, written(tmp_path / "old.csv", table[table["id"] < 100]), "--budget", "0.5")
    new = written(tmp_path / "new.csv", table[table["id"] >= 100])
    decisions = predict(model, new)
    assert roc_auc_score(truth[100:], decisions["probability"]) == 1
    assert decisions["decision"].tolist() == truth[100:].tolist()
    same(piped(model, new), decisions)
