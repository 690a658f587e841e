"""Saving every so often, even while the command waits for a row."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHORTEST_PAUSE = 1.0  # Seconds.
_PAUSE_PER_SAVE = 20  # So that saving takes a twentieth of the time at most.


class Autosave:
    """Calls `save` at once, then from a thread whenever something has changed, and a last time on `close`."""

    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._has_changes = False
        self._failure: Exception | None = None
        save()
        self._thread = threading.Thread(target=self._keep_saving, daemon=True)
        self._thread.start()

    @contextmanager
    def change(self) -> Iterator[None]:
        """Nothing is saved during the block, nor after one that fails halfway."""
        with self._lock:
            if self._failure is not None:
                raise self._failure
            self._has_changes = False
            yield
            self._has_changes = True

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._save_changes()

    def _keep_saving(self) -> None:
        pause = _SHORTEST_PAUSE
        while not self._closing.wait(pause):
            try:
                pause = max(_SHORTEST_PAUSE, _PAUSE_PER_SAVE * self._save_changes())
            except Exception as error:  # The next change raises it, where the command can report it.
                self._failure = error
                return

    def _save_changes(self) -> float:
        """Returns the seconds that it took."""
        with self._lock:
            start = time.monotonic()
            if self._has_changes:
                self._save()
                self._has_changes = False
            return time.monotonic() - start
