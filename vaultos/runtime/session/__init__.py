"""What every door shares between turns. `session.py` has the Session, and `pool.py` its pool."""
