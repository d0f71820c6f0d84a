"""The agent loop and its parts: messages, events, hooks, compaction and transcripts."""
