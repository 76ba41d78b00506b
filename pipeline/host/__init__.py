"""This machine and this process: CPUs, files, locks and optional packages."""
