"""A module for each tab, and one for the dialog that they share. Each has a `build`."""
