"""The `http` gateway: Chat Completions, search, capture, webhooks and MCP.

`guard`, `server` and `errors` are shared with the cockpit.
"""
