"""Starting and running Argos's processes."""
