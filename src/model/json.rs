//! JSON as bytes.

use serde::Serialize;

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    // Room for the commonest reply, a heartbeat's, so that the buffer seldom grows.
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, value).expect("Muster's types have only text for keys");
    bytes
}

/// JSON's text, without the byte-order mark that Windows tools put before it.
pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
