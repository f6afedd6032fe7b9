"""Reading the tables and point files that people bring."""
