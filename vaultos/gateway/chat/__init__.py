"""What every chat platform shares: routing, queues, commands, questions and replies.

A message goes from the adapter to the Router, which stores it in the inbox and passes it to a
CaptureQueue, or to the OpenChat of the profile that it is for. Replies go into the outbox, and the
OutboxWorker hands them to the adapter.
"""
