"""One module a command: parse, call, render. The only layer that prints or reads os.environ."""
