"""One module for each command. It parses the arguments, calls the engine and prints."""
