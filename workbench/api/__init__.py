"""The Python interface: a `Workspace` with a method for each job, and the results that those return."""
