"""What every other package may use: errors, the ledger, safe writing, registries, seeds and type checks."""
