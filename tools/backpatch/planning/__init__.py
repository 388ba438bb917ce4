"""Which patch a release gets, and which bytes change. Nothing is written here."""
