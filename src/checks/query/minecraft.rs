//! Minecraft Java's Server List Ping, over TCP. Lengths and ids are variable-length integers.
//!
//! ```text
//! packet     length  id  body
//! handshake  id 0: protocol  host's length  host  port(2)  1
//! request    id 0, with no body
//! status     id 0: length  JSON
//! ```

use std::io::{self, ErrorKind};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Answer;
use super::answer::{count, text, without_section_codes};

/// Version 1.8's number. Some servers close the connection on a version that does not exist.
const PROTOCOL: u8 = 47;
const WANTS_STATUS: u8 = 1;
const STATUS_REQUEST: [u8; 2] = [1, 0];
/// Some versions send their status only after this packet.
pub(in crate::checks) const PING: [u8; 10] = [9, 1, 0, 0, 0, 0, 0, 0, 0, 0];
/// A status with an icon and the list of a large mod pack is about 100 KiB.
const MOST_BYTES: u64 = 256 << 10;
/// The id of an entry in the sample of players that is a line of advertising.
const NOBODY: &str = "00000000-0000-0000-0000-000000000000";

/// Returns the handshake and the request. Proxies choose the server by `host`.
pub(in crate::checks) fn request(host: &str, port: u16) -> Vec<u8> {
    let handshake =
        [&[0, PROTOCOL][..], &sized(host.as_bytes()), &port.to_be_bytes(), &[WANTS_STATUS]]
            .concat();
    [&sized(&handshake)[..], &STATUS_REQUEST].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    leb128::write::unsigned(&mut out, bytes.len() as u64).expect("a vector takes every write");
    [&out, bytes].concat()
}

/// Reads the bytes that have been received so far. Returns `None` if the status is not complete yet.
pub(in crate::checks) fn read(received: &[u8]) -> io::Result<Option<Answer>> {
    let Some(packet) = read_sized(received)? else { return Ok(None) };
    let body = packet.strip_prefix(&[0]).ok_or(ErrorKind::InvalidData)?;
    let json = read_sized(body)?.ok_or(ErrorKind::InvalidData)?;
    read_status(json).map(Some).ok_or_else(|| ErrorKind::InvalidData.into())
}

fn read_sized(mut bytes: &[u8]) -> io::Result<Option<&[u8]>> {
    const LONGEST_NUMBER: usize = 5;
    let is_short = bytes.len() < LONGEST_NUMBER;
    match leb128::read::unsigned(&mut bytes) {
        Ok(length @ ..=MOST_BYTES) => Ok(bytes.get(..length as usize)),
        Err(leb128::read::Error::IoError(_)) if is_short => Ok(None),
        _ => Err(ErrorKind::InvalidData.into()),
    }
}

/// Each member is parsed by itself, so that one which is odd or nested too deeply does not spoil the others.
#[derive(Deserialize)]
struct Status<'a> {
    #[serde(borrow)]
    description: Option<&'a RawValue>,
    players: Option<&'a RawValue>,
    version: Option<&'a RawValue>,
}

fn read_status(json: &[u8]) -> Option<Answer> {
    // Some plugins put line breaks into a text without escaping them.
    let json = text(json).replace(|c: char| c < ' ', " ");
    let Status { description, players, version } = serde_json::from_str(&json).ok()?;
    let [description, players, version] = [description, players, version].map(|member| {
        member.and_then(|it| serde_json::from_str::<Value>(it.get()).ok()).unwrap_or_default()
    });
    let mut name = String::new();
    join_component(&description, &mut name);
    let sample =
        players["sample"].as_array().into_iter().flatten().filter(|player| player["id"] != NOBODY);
    let number = |value: &Value| value.as_f64().map_or(0, count);
    Some(Answer {
        name: without_section_codes(&name),
        version: version["name"].as_str().map(without_section_codes),
        players: number(&players["online"]),
        max_players: number(&players["max"]),
        player_names: sample
            .filter_map(|player| player["name"].as_str())
            .map(without_section_codes)
            .collect(),
        ..Answer::default()
    })
}

/// Appends a chat component's text. The JSON parser has already limited the depth, to 128.
fn join_component(component: &Value, out: &mut String) {
    match component {
        Value::String(text) => out.push_str(text),
        Value::Array(parts) => parts.iter().for_each(|part| join_component(part, out)),
        Value::Object(members) => {
            let own =
                ["text", "", "fallback", "translate"].iter().find_map(|&key| members.get(key));
            own.into_iter().chain(members.get("extra")).for_each(|part| join_component(part, out));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(json: &[u8]) -> Vec<u8> {
        sized(&[&[0][..], &sized(json), b"{more}"].concat())
    }

    fn answer(json: &str) -> Answer {
        read(&status(json.as_bytes())).unwrap().unwrap()
    }

    #[test]
    fn the_request_names_the_host_and_a_big_endian_port() {
        assert_eq!(
            hex::encode(request("127.0.0.1", 25565)),
            "0f002f093132372e302e302e3163dd010100"
        );
    }

    #[test]
    fn every_form_of_description_gives_its_text() {
        for description in [
            "\"§aOne\ntwo\"",
            r#"{"text":"§lOne","extra":[" ",{"text":"t","extra":[{"":"wo"}]}]}"#,
            r#"[{"translate":"One "},"two",7]"#,
        ] {
            assert_eq!(answer(&format!(r#"{{"description":{description}}}"#)).name, "One two");
        }
    }

    #[test]
    fn odd_members_do_not_spoil_the_others() {
        let deep = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
        let sample =
            format!(r#"[{{"name":"§6al","id":"1"}},{{"name":"Visit us!","id":"{NOBODY}"}},null]"#);
        let players = format!(r#"{{"online":1e9,"max":-1,"sample":{sample}}}"#);
        let expected =
            Answer { players: 65_535, player_names: vec!["al".into()], ..Answer::default() };
        assert_eq!(
            answer(&format!(r#"{{"description":{deep},"players":{players},"version":3}}"#)),
            expected
        );
        assert_eq!(answer("{}"), Answer::default());
    }

    #[test]
    fn a_status_is_awaited_whole_unless_it_is_too_large() {
        let whole = status(format!(r#"{{"favicon":"{}"}}"#, "A".repeat(200)).as_bytes());
        assert!((0..whole.len()).all(|length| read(&whole[..length]).unwrap().is_none()));
        for wrong in [&[0xff, 0xff, 0x7f][..], &[0xff; 11], &status(b"<html>")] {
            assert_eq!(read(wrong).unwrap_err().kind(), ErrorKind::InvalidData);
        }
    }
}
