"""How a chunk differs from the reference: density ratios, raking, support and diagnostics."""
