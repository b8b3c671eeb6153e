"""The one file format, for models and optimisers."""
