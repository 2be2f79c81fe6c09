"""Drawing, reading and factorizing data, and step-size theory. No torch."""
