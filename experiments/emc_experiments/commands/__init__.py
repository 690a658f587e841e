"""`emc-gym train` and `emc-gym predict`: early decisions on a user's own files."""
