"""Processes, files, links and ELF: what nsysup needs of Linux, with no knowledge of any tool."""
