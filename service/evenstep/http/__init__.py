"""HTTP/1.1 and an ASGI host. Nothing here knows of Evenstep."""
