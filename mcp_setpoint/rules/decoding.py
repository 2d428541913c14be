"""From a file's bytes to its text, for a file whose content decides something. Nothing is guessed or replaced."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from mcp_setpoint.errors import SetpointError

_REMEDY = "Save the file as UTF-8."


def decoded(content: bytes, name: str) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise SetpointError(f"{name} is not UTF-8 text: it begins as UTF-16 does.", _REMEDY) from None
        line = error.object.count(b"\n", 0, error.start) + 1
        byte = error.object[error.start]
        raise SetpointError(f"{name} is not UTF-8 text: line {line} has the byte 0x{byte:02X}.", _REMEDY) from None
    if "\0" in text:  # UTF-16 with no byte-order mark is valid UTF-8
        line = text.count("\n", 0, text.index("\0")) + 1
        raise SetpointError(f"{name} is not UTF-8 text: line {line} has a NUL character, as UTF-16 does.", _REMEDY)
    return text
