"""Reading and editing a vault: notes, links, scope and undo. No other package writes to one."""
