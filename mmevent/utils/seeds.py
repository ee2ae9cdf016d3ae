"""Seeds as pure functions of where they are used."""

from hashlib import blake2b


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed that is the same on every machine, and unrelated to that of any other ``parts``."""
    key = '/'.join(str(part) for part in parts)
    digest = blake2b(key.encode(), digest_size=8).digest()
    return int.from_bytes(digest, 'little') >> 1
