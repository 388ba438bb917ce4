"""From commits of upstream's repository to fixes that are ported, proved and built."""
