//! The kernel's strings, which may be any bytes.

/// The bytes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// Bytes that are not UTF-8 become `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    let bytes = until_nul(bytes);
    // The usual case, which the loop would check a byte at a time.
    if let Ok(valid) = str::from_utf8(bytes) {
        return valid.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
