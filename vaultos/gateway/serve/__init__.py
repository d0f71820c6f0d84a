"""The `serve` process: supervising gateways and tasks, its lock, and its housekeeping."""
