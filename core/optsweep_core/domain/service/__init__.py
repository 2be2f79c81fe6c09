"""What the server and its clients exchange."""
