"""Other programs' tools, over the Model Context Protocol."""
