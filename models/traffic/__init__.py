"""When packets are born, and how large they are."""
