"""Any IMU: the base class of its driver, and its node."""
