"""The pipeline that row methods share: from columns to points, and verdicts back."""
