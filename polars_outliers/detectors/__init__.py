"""Row methods, one paper each: arrays in, arrays out."""
