"""The measurements of the published networks, for any weights or method."""
