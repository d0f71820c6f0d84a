"""Approval of a tool's writes: assessing the risk, asking the person, and keeping proposals."""
