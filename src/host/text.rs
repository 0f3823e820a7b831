//! The kernel's strings, which may be any bytes.

/// The bytes before the first NUL.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// Bytes that are not UTF-8 become `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in until_nul(bytes).utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
