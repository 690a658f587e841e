import os
import subprocess
import sys

import pytest

MODULE = """
from emc_gym.compiled import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it moves the user's cache with XDG_CACHE_HOME")
@pytest.mark.parametrize(("home_is_writable", "second_run"), [(True, "42 1"), (False, "42 0")])
def test_kernels_work_where_the_install_cannot_be_written(tmp_path, home_is_writable, second_run):
    (tmp_path / "module.py").write_text(MODULE)
    # A file in a folder's place keeps out even root.
    (tmp_path / "__pycache__").touch()
    if not home_is_writable:
        (tmp_path / "cache").touch()
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    run = [sys.executable, str(tmp_path / "module.py")]
    assert [subprocess.check_output(run, env=env, text=True).strip() for _ in range(2)] == ["42 0", second_run]
