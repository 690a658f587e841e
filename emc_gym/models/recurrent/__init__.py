"""Models that carry a learnt state from step to step, and their training in torch."""
