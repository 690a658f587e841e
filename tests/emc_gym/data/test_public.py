import io
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from emc_gym import load
from emc_gym.data import public


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """An empty data folder, and a folder served on 127.0.0.1 in place of every publisher."""
    served = tmp_path / "served"
    served.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("EMC_GYM_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, source in public.PUBLIC.items():
        local = [
            each._replace(url=f"http://127.0.0.1:{server.server_port}/{each.file_name}") for each in source.downloads
        ]
        monkeypatch.setitem(public.PUBLIC, name, replace(source, downloads=tuple(local)))
    yield served
    server.shutdown()
    server.server_close()


def publish(name, raw, folder):
    if name != "har":
        for download in public.PUBLIC[name].downloads:
            shutil.copyfile(
                raw / name.replace("icu", "physionet2012") / download.file_name, folder / download.file_name
            )
        return
    with np.load(raw / "har" / "rows.npz") as rows:
        train = rows["is_train"]
        X = np.zeros((train.sum(), 561))
        X[:, rows["feature_index_1based"] - 1] = rows["X"][train]
        tables = {"X": X, "y": rows["activity"][train], "subject": rows["subject"][train]}
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w") as archive:
        for file in ("features.txt", "activity_labels.txt"):
            archive.write(raw / "har" / file, f"UCI HAR Dataset/{file}")
        for table, values in tables.items():
            with archive.open(f"UCI HAR Dataset/train/{table}_train.txt", "w") as file:
                np.savetxt(file, values, " %.9g", newline="\r\n")
    with zipfile.ZipFile(folder / public.PUBLIC["har"].downloads[0].file_name, "w") as archive:
        archive.writestr("UCI HAR Dataset.zip", inner.getvalue())


@pytest.mark.parametrize("name", ["har", "extrasensory", "icu"])
def test_download_gives_the_reference_arrays_and_is_cached(name, publisher, public_data, tmp_path, capsys):
    publish(name, public_data / "raw", publisher)
    data, expected = load(name), load(public_data / f"{name}.npz")
    np.testing.assert_array_equal(data.X, expected.X)
    np.testing.assert_array_equal(data.Y, expected.Y)
    np.testing.assert_array_equal(data.groups, expected.groups)
    assert (data.label_names, data.feature_names) == (expected.label_names, expected.feature_names)
    assert public.PUBLIC[name].credit in capsys.readouterr().err

    shutil.rmtree(publisher)
    shutil.rmtree(tmp_path / "data" / "downloads")
    assert load(name).fingerprint == data.fingerprint
    assert not capsys.readouterr().err
    assert [path.name for path in (tmp_path / "data").iterdir()] == [f"{name}.npz"]


def test_sepsis_stays_become_series_with_onsets(publisher, monkeypatch, tmp_path):
    source = public.PUBLIC["sepsis"]
    with pytest.raises(OSError, match=r"p100001\.psv, and so on up to \S+ as \S+p105000\.psv$"):
        load("sepsis")
    few = replace(source, downloads=source.downloads[:3], shape=(3, 4, 2), positives=(2,))
    monkeypatch.setitem(public.PUBLIC, "sepsis", few)
    for download, flags in zip(few.downloads, ("0011", "000", "11"), strict=True):
        rows = [f"{80 + hour}|NaN|{flag}\n" for hour, flag in enumerate(flags)]
        (publisher / download.file_name).write_text("HR|Temp|SepsisLabel\n" + "".join(rows))
    data = load("sepsis")
    np.testing.assert_array_equal(data.onsets, [[9], [np.nan], [7]])
    np.testing.assert_array_equal(data.series(2), [[80, np.nan], [81, np.nan]])
    assert (data.lengths.tolist(), data.feature_names, data.ids[1]) == ([4, 3, 2], ("HR", "Temp"), "p100002")
    shutil.rmtree(publisher)
    shutil.rmtree(tmp_path / "data" / "downloads")
    assert load("sepsis").fingerprint == data.fingerprint


def test_the_sepsis_set_has_its_published_size(public_data):
    data = load("sepsis")
    assert (data.shape, data.Y.sum(), data.lead) == (public.PUBLIC["sepsis"].shape, 279, 12)


def test_a_failed_download_says_which_file_goes_where(publisher, tmp_path):
    with pytest.raises(OSError, match=r"Could not download set-a\.tar\.gz") as error:
        load("icu")
    for download in public.PUBLIC["icu"].downloads:
        assert f"{download.url} as {tmp_path / 'data' / 'downloads' / 'icu' / download.file_name}" in str(error.value)


def test_files_put_there_by_hand_are_used(publisher, public_data, tmp_path):
    folder = tmp_path / "data" / "downloads" / "extrasensory"
    folder.mkdir(parents=True)
    publish("extrasensory", public_data / "raw", folder)
    assert load("extrasensory").X.shape == (1000, 10, 40)


@pytest.mark.parametrize(("name", "message"), [("extrasensory", "checksum"), ("har", "not the published ones")])
def test_wrong_files_are_refused_and_not_converted(name, message, publisher, tmp_path):
    for download in public.PUBLIC[name].downloads:
        (publisher / download.file_name).write_text("<html>Moved</html>")
    with pytest.raises((OSError, ValueError), match=message):
        load(name)
    assert not list((tmp_path / "data").glob("*.npz"))
