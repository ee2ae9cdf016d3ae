"""The hooks that we add to MMEngine's Runner. Each file is named after its hooks."""
