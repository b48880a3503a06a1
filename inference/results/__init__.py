"""The records that users get, their JSON and their rows."""
