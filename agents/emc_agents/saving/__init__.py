"""The stored names of this package's classes, and the migration of older files."""
