"""What all row detectors share, from choosing columns to giving reasons."""
