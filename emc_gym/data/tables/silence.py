"""When a live id has been silent for too long. Only the rows' own times count, so a replay gives the same ends."""

import math

from emc_gym.data.tables.times import TimeReader, step_length
from emc_gym.data.tables.tracks import Track


class Silence:
    """
    Args:
        length: As a step is given, such as `"2h"`. With None, no silence is too long.

    Attributes:
        clock: The latest time that the rows of all ids have reached.
        last_time: That of the row before.
    """

    def __init__(self, length: str | None) -> None:
        self.length = math.inf if length is None else step_length(length, "silence")
        self.clock = -math.inf
        self.last_time = -math.inf
        self._given = length

    def check_unit(self, times: TimeReader, source: str) -> None:
        if self._given is not None:
            times.check_unit(source, "silence", self._given)

    def moves_on(self, time: float) -> bool:
        """Set the clock by a new row. Has it moved?"""
        if self._given is None:
            return False
        # One mistyped year must not end every series, so a leap counts only as far as two rows in a row agree.
        reached = time if time - self.clock <= self.length else min(time, self.last_time)
        self.last_time = time
        if reached <= self.clock:
            return False
        self.clock = reached
        return True

    def heard(self, time: float) -> float:
        """When a row of this time counts as heard. The clock may not have followed its leap yet."""
        return self.clock if self.clock > time else time

    def has_ended(self, track: Track, time: float) -> bool:
        """Had this id ended, before a row of this time came for it?"""
        return self.clock - track.heard > self.length or (track.rows > 0 and time - track.last_time > self.length)
