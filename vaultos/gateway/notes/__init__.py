"""The door for requests in notes: a ticked `@profile` task is answered beneath it."""
