"""Stopping rules: policies that look at one label's probability and the time."""
