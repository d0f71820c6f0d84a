"""The Agent, which wires a profile, a model, tools and memory together, and its Session."""
