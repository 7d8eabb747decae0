"""The learner's device and threads, and the way of batches to the device."""
