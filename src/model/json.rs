//! JSON as bytes.

use serde::Serialize;

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    // Room for the commonest reply, a heartbeat's, so that the buffer seldom grows.
    let mut bytes = Vec::with_capacity(512);
    write(&mut bytes, value);
    bytes
}

#[inline]
pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("Muster's types have only text for keys");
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
