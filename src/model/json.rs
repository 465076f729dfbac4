//! Helpers that write JSON into byte buffers, and that describe errors in JSON input.

use serde::Serialize;

/// The initial capacity of a JSON buffer. It fits a heartbeat's reply, which is the most common one, so the
/// buffer seldom has to grow.
pub(crate) const USUAL_BYTES: usize = 512;

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    write(&mut bytes, value);
    bytes
}

#[inline]
pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("Muster's types have only text for keys");
}

/// Appends `text` as a JSON string. This is faster than [`write()`] when no character needs escaping.
#[inline]
pub(crate) fn write_text(out: &mut Vec<u8>, text: &str) {
    let needs_escape = |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    if text.bytes().fold(false, |any, byte| any | needs_escape(byte)) {
        return write(out, &text);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends a JSON object whose keys and values are all strings.
pub(crate) fn write_pairs<'a>(out: &mut Vec<u8>, pairs: impl Iterator<Item = (&'a str, &'a str)>) {
    out.push(b'{');
    for (key, value) in pairs {
        write_text(out, key);
        out.push(b':');
        write_text(out, value);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

/// Strips the UTF-8 byte-order mark that some Windows tools put at the start of a file.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Returns the error's message without serde's "at line L column C". The line number is added back only for a
/// syntax error after the first line. For a wrong value, the field's name locates the error better.
pub(crate) fn explain(error: &serde_json::Error) -> String {
    let (text, line) = (error.to_string(), error.line());
    let cause = text.strip_suffix(&format!(" at line {line} column {}", error.column()));
    match cause.unwrap_or(&text) {
        cause if line > 1 && !error.is_data() => format!("{cause}, on line {line}"),
        cause => cause.into(),
    }
}
