"""Agents that train their own recurrent model: RHC, and the four methods that its paper compares with."""
