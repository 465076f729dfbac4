//! Minecraft Bedrock's query, which is RakNet's unconnected ping.
//!
//! ```text
//! ping  01  nonce(8)  magic(16)  client id(8)
//! pong  1C  nonce(8)  server id(8)  magic(16)  length(2)  text
//! ```

use super::answer::{count, text, without_section_codes};
use super::{Answer, Exchange, Progress};

const PING: u8 = 0x01;
const PONG: u8 = 0x1c;
const MAGIC: &[u8] = b"\x00\xff\xff\x00\xfe\xfe\xfe\xfe\xfd\xfd\xfd\xfd\x12\x34\x56\x78";

pub(in crate::checks) struct BedrockExchange {
    pub nonce: u32,
}

impl Exchange for BedrockExchange {
    fn request(&self) -> Vec<u8> {
        [&[PING][..], &self.nonce_bytes(), MAGIC, &[0; 8]].concat()
    }

    fn receive(&mut self, datagram: &[u8]) -> Progress {
        self.read(datagram).map_or(Progress::Wait, |answer| Progress::Done(answer.into()))
    }
}

impl BedrockExchange {
    /// RakNet takes these bytes for a time, which some servers cannot repeat exactly if it is very large.
    fn nonce_bytes(&self) -> [u8; 8] {
        u64::from(self.nonce).to_be_bytes()
    }

    fn read(&self, datagram: &[u8]) -> Option<Answer> {
        let after_id =
            datagram.strip_prefix(&[PONG])?.strip_prefix(&self.nonce_bytes())?.get(8..)?;
        // The length is passed over, because some servers get it wrong.
        let text = text(after_id.strip_prefix(MAGIC)?.get(2..)?);
        let parts = Vec::from_iter(text.split(';').take(9));
        let &[_edition, name, _protocol, version, players, max_players, ref rest @ ..] = &parts[..]
        else {
            return None;
        };
        let number = |text: &str| text.trim().parse::<f64>().map_or(0, count);
        let optional = |index: usize| rest.get(index).map(|it| without_section_codes(it));
        Some(Answer {
            name: without_section_codes(name),
            map: optional(1),
            mode: optional(2),
            version: Some(without_section_codes(version)),
            players: number(players),
            max_players: number(max_players),
            ..Answer::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(nonce: u64, text: &str) -> Option<Answer> {
        let pong =
            [&[PONG][..], &nonce.to_be_bytes(), &[9; 8], MAGIC, &[0, 1], text.as_bytes()].concat();
        BedrockExchange { nonce: 7 }.read(&pong)
    }

    #[test]
    fn a_pong_needs_the_nonce_and_only_its_first_six_parts() {
        let short = read(7, "MCPE;§l§aBed;1;1.26;-4;99999").unwrap();
        assert_eq!(
            (&*short.name, short.players, short.max_players, short.map),
            ("Bed", 0, 65_535, None)
        );
        let long = read(7, "MCPE;Bed;1;1.26;3;10;-88;lvl;Creative;1;19132;19133;").unwrap();
        assert_eq!((long.map.unwrap(), long.mode.unwrap()), ("lvl".into(), "Creative".into()));
        assert_eq!([read(8, "MCPE;Bed;1;1.26;3;10"), read(7, "MCPE;Bed")], [None, None]);
    }
}
