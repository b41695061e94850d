"""Arrays in, arrays out: geometry and numerics, with no input or output."""
