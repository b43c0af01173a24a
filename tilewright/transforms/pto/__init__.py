"""The passes that get `pto` ready to run: pipes, layouts, memory planning and synchronisation."""
