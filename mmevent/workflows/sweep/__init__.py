"""Running a config with several seeds and settings, and making tables of the scores."""
