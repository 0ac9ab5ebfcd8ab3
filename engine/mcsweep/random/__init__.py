"""Random streams, vector maths and variates. Any change to their output is a new STREAM_VERSION."""
