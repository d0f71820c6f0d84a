"""Jobs: the note, its schedule, the scheduler, and each run from its claim to its delivery."""
