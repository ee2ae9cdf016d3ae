"""Workarounds for upstream versions, each with the condition for its removal.

``registration`` and ``patches`` apply those that change other libraries. The rest are functions that our code calls.
"""
