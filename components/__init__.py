"""KFP components: `training` declares them, and `work` holds what each does."""
