"""The agent's tools, grouped into toolsets, and the code that defines and runs them."""
