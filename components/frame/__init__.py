"""What surrounds the tabs, and the scripts that they all use."""
