"""Language servers. Only `client` imports pygls, and it is loaded when the first server starts."""
