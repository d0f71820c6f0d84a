"""What every chat platform shares: routing, queues, commands, questions and replies."""
