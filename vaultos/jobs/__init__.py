"""Jobs: the note, its schedule, the scheduler, and each run from its claim to its delivery.

A slot is a time at which a schedule says that a job is due. Each run has an entry, which is a note
under Runs/. Creating that entry claims the run.
"""
