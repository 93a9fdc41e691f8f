"""Methods that judge windows of time, and the calendar that they share."""
