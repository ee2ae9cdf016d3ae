"""The hooks that we add to MMEngine's Runner."""
