"""`emc-gym benchmark`: a plan becomes cells, which are scheduled, run and stored."""
