"""The parts of the GPLVM."""
