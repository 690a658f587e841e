"""From each publisher's files to the arrays of a `.npz` data set."""

import csv
import io
import tarfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Arrays = dict[str, Any]

_HAR_WINDOW = 15

# The RHC authors' arrays carry no names. These come from matching their series to the raw recordings.
_EXTRASENSORY_LABELS = (
    "LYING_DOWN SITTING FIX_walking SLEEPING OR_indoors LOC_home TALKING COMPUTER_WORK OR_standing "
    "AT_SCHOOL PHONE_ON_TABLE"
)
_STATS = "mean std moment3 moment4 percentile25 percentile50 percentile75 value_entropy time_entropy"
_BANDS = " ".join(f"log_energy_band{band}" for band in range(5))
_EXTRASENSORY_FEATURES = {
    "raw_acc:magnitude_stats": _STATS,
    "raw_acc:magnitude_spectrum": f"{_BANDS} spectral_entropy",
    "raw_acc:magnitude_autocorrelation": "period normalized_ac",
    "raw_acc:3d": "mean_x mean_y mean_z std_x std_y std_z ro_xy ro_xz ro_yz",
    "proc_gyro:magnitude_stats": _STATS,
    "proc_gyro:magnitude_spectrum": _BANDS,
}

_ICU_HOURS = 48
_ICU_UNKNOWN = -1
_YEAR_DAYS = 365
_LONG_STAY_DAYS = 14
_SEVERE_SOFA = 10
_ICU_VARIABLES = (
    "Albumin ALP ALT AST Bilirubin BUN Cholesterol Creatinine DiasABP FiO2 GCS Glucose HCO3 HCT HR K Lactate "
    "Mg MAP MechVent Na NIDiasABP NIMAP NISysABP PaCO2 PaO2 pH Platelets RespRate SaO2 SysABP Temp TroponinI "
    "TroponinT Urine WBC Weight"
)

_SEPSIS_LABEL = "SepsisLabel"
_SEPSIS_LABEL_AHEAD = 6  # The publisher's label turns 1 this many hours before the onset.
_SEPSIS_LEAD = 12


def extrasensory(data: Path, labels: Path) -> Arrays:
    return {
        "X": np.load(data).astype(np.float32),
        "Y": np.load(labels).astype(np.uint8),
        "label_names": _EXTRASENSORY_LABELS.split(),
        "feature_names": [
            f"{sensor}:{name}" for sensor, names in _EXTRASENSORY_FEATURES.items() for name in names.split()
        ],
    }


def har(archive: Path) -> Arrays:
    """The training rows in windows of 15; a window's labels are the activities that occur in it."""
    with (
        zipfile.ZipFile(archive) as outer,
        zipfile.ZipFile(io.BytesIO(outer.read("UCI HAR Dataset.zip"))) as inner,
    ):

        def table(name: str, dtype: type) -> np.ndarray:
            return np.loadtxt(inner.read(f"UCI HAR Dataset/{name}.txt").decode().splitlines(), dtype)

        def windows(name: str, dtype: type) -> np.ndarray:
            rows = table(f"train/{name}_train", dtype)
            n_windows = len(rows) // _HAR_WINDOW
            return rows[: n_windows * _HAR_WINDOW].reshape(n_windows, _HAR_WINDOW, *rows.shape[1:])

        names = table("features", str)[:, 1]
        activity_codes, activity_names = table("activity_labels", str).T
        is_activity = windows("y", int)[:, :, None] == activity_codes.astype(int)
        columns = ["mean" in name or "std" in name for name in names]
        return {
            "X": windows("X", np.float32)[:, :, columns],
            "Y": is_activity.any(axis=1).astype(np.uint8),
            "groups": windows("subject", int)[:, _HAR_WINDOW // 2],
            "label_names": activity_names,
            "feature_names": names[columns],
        }


def icu(archive: Path, outcomes: Path) -> Arrays:
    """Hourly means of the stays whose SOFA score and length are known. The files write −1 for unknown."""
    record, _, sofa, days, survival, died = np.loadtxt(outcomes, int, delimiter=",", skiprows=1).T
    kept = (sofa >= 0) & (days >= 0)
    labels = {
        "in_hospital_death": died == 1,
        "death_within_365d": (survival >= 0) & (survival <= _YEAR_DAYS),
        "stay_over_14d": days > _LONG_STAY_DAYS,
        "sofa_ge_10": sofa >= _SEVERE_SOFA,
    }
    with tarfile.open(archive) as tar:
        stays = {Path(member.name).stem: file.read() for member in tar if (file := tar.extractfile(member))}
    columns = {name: column for column, name in enumerate(_ICU_VARIABLES.split())}
    sums = np.zeros((kept.sum(), _ICU_HOURS, len(columns)))
    counts = np.zeros_like(sums)
    for i, stay in enumerate(record[kept]):
        for time, name, value in csv.reader(stays[str(stay)].decode().splitlines()):
            if name in columns and float(value) != _ICU_UNKNOWN:
                hour = int(time.partition(":")[0])
                cell = (i, min(hour, _ICU_HOURS - 1), columns[name])  # A reading at 48:00 joins the last hour.
                sums[cell] += float(value)
                counts[cell] += 1
    return {
        "X": (sums / np.where(counts > 0, counts, np.nan)).astype(np.float32),
        "Y": np.column_stack(list(labels.values()))[kept].astype(np.uint8),
        "label_names": list(labels),
        "feature_names": list(columns),
    }


def sepsis_rows(*stays: Path) -> "pd.DataFrame":
    """The publisher's rows in one table, with each file's name as its `id`."""
    import pandas as pd  # Slow to import.

    tables = {path.stem: pd.read_csv(path, sep="|") for path in stays}
    return pd.concat(tables, names=["id"]).reset_index("id").reset_index(drop=True)


def sepsis(rows: "pd.DataFrame") -> Arrays:
    """A series for each stay. An onset may lie past the stay's last row."""
    stay, ids = rows["id"].factorize()
    lengths = np.bincount(stay)
    ends = lengths.cumsum()[:-1]
    readings = rows.drop(columns=["id", _SEPSIS_LABEL])
    flags = np.split(rows[_SEPSIS_LABEL].to_numpy(), ends)
    onsets = np.array([[flag.argmax() + 1 + _SEPSIS_LABEL_AHEAD if flag.any() else np.nan] for flag in flags])
    return {
        "X": np.split(readings.to_numpy(np.float32), ends),
        "Y": np.isfinite(onsets).astype(np.uint8),
        "onsets": onsets,
        "lead": _SEPSIS_LEAD,
        "lengths": lengths,
        "ids": list(ids),
        "label_names": ["sepsis"],
        "feature_names": list(readings.columns),
    }
