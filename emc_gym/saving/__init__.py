"""Objects as arrays and JSON in one zip file. Every stored field is declared and checked, and reading runs no code.

`archive` is the container, `objects` turns objects into its records and back, `fields` has what a class uses to
declare itself, `types` names the classes, and `format1` brings older files up to date.
"""
