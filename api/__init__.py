"""The ways in: REST routes, web pages and the command line."""
