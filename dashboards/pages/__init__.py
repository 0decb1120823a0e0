"""One module per page, each with a `show()`. `dashboards.navigation` gives their order."""
