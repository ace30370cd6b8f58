"""Making a name from the command line or the file system safe to draw and to write."""


def decode_surrogates(text: str) -> str:
    """Decode as UTF-8 the bytes that the locale could not, which Python holds as surrogates."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
