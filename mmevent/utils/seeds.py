"""Seeds as pure functions of where they are used."""

from hashlib import blake2b


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed that is the same on every machine, and unrelated to that of any other ``parts``."""
    return int.from_bytes(blake2b('/'.join(map(str, parts)).encode(), digest_size=8).digest(), 'little') >> 1
