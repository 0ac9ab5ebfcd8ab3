"""The fits and intervals that studies need. Each works in compiled code and in plain Python."""
