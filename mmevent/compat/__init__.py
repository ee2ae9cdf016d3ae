"""Workarounds for upstream versions, each with the condition for its removal. ``patches`` applies most of them."""
