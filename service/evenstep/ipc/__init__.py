"""How the processes reach each other: messages, sockets and shared memory."""
