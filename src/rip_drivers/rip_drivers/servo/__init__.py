"""Any servo: the base class of its driver, with every stop, and its node."""
