//! JSON as bytes.

use serde::Serialize;

/// Room for the commonest reply, a heartbeat's, so that a buffer seldom grows.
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

/// The same for text, but quicker where nothing needs an escape.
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

/// An object of texts, in the same way.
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

/// JSON's text, without the byte-order mark that Windows tools put before it.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// What is wrong. Its place is given only where it helps: a field's name is a better one, and a
/// body of one line has no use for any.
pub(crate) fn explain(error: &serde_json::Error) -> String {
    let (text, line) = (error.to_string(), error.line());
    let cause = text.strip_suffix(&format!(" at line {line} column {}", error.column()));
    match cause.unwrap_or(&text) {
        cause if line > 1 && !error.is_data() => format!("{cause}, on line {line}"),
        cause => cause.into(),
    }
}
