"""Whether the images fit the recorded sex, age and weight."""
