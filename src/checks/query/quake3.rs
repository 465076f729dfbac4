//! Quake III's `getstatus`. The reply has a line with the server's info string, and then a line for each player:
//! `SCORE PING "NAME"`.

use encoding_rs::Encoding;

use super::answer::count;
use super::{Answer, CONNECTIONLESS, Exchange, Progress};
use crate::model::{InfoString, Markup};

pub(in crate::checks) struct Quake3Exchange {
    pub challenge: u32,
    pub encoding: &'static Encoding,
}

impl Exchange for Quake3Exchange {
    fn request(&self) -> Vec<u8> {
        [CONNECTIONLESS, format!("getstatus {}", self.challenge).as_bytes()].concat()
    }

    fn receive(&mut self, datagram: &[u8]) -> Progress {
        self.read(datagram).map_or(Progress::Wait, |answer| Progress::Done(answer.into()))
    }
}

impl Quake3Exchange {
    fn read(&self, datagram: &[u8]) -> Option<Answer> {
        let body = datagram.strip_prefix(CONNECTIONLESS)?.strip_prefix(b"statusResponse\n")?;
        let mut lines = body.split(|&byte| byte == b'\n');
        let info = InfoString::parse(lines.next()?)?;
        // A server whose info string is full leaves the challenge out.
        if info.value(&["challenge"]).is_some()
            && info.number(&["challenge"]) != Some(self.challenge)
        {
            return None;
        }
        let decode = |bytes: &[u8]| self.encoding.decode_without_bom_handling(bytes).0.into_owned();
        let text = |keys| info.value(keys).map(decode);
        let players = Vec::from_iter(lines.filter_map(|line| read_player(&decode(line))));
        Some(Answer {
            name: text(&["sv_hostname", "hostname"]).unwrap_or_default(),
            map: text(&["mapname"]),
            mode: text(&["g_gametype", "gametype"]),
            version: text(&["version"]),
            players: count(players.len() as u32),
            max_players: info.number::<f64>(&["sv_maxclients"]).map_or(0, count),
            bots: Some(count(players.iter().filter(|player| player.is_bot).count() as u32)),
            password: info.needs_password(),
            markup: Markup::Quake3,
            tags: Vec::new(),
            player_names: players.into_iter().map(|player| player.name).collect(),
        })
    }
}

struct Player {
    name: String,
    is_bot: bool,
}

fn read_player(line: &str) -> Option<Player> {
    let (numbers, name) = line.split_once('"')?;
    let ping = numbers.split_whitespace().nth(1)?;
    Some(Player {
        name: name.rsplit_once('"').map_or(name, |(name, _)| name).into(),
        is_bot: ping == "0",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn players_are_counted_from_their_lines_and_a_wrong_challenge_is_ignored() {
        let exchange = Quake3Exchange { challenge: 7, encoding: encoding_rs::WINDOWS_1251 };
        let read = |info: &[u8]| {
            let players = b"\n5 0 \"Sarge\"\n-1 48 \"^1a \"b\"\" 2\n0 999 \"cut";
            exchange.read(&[CONNECTIONLESS, b"statusResponse\n", info, players].concat())
        };
        let answer =
            read(b"\\challenge\\7\\sv_hostname\\^2\xcc\xe8\xf0\\sv_maxclients\\8\\g_needpass\\1")
                .unwrap();
        assert_eq!((&*answer.name, answer.players, answer.max_players), ("^2Мир", 3, 8));
        assert_eq!((answer.bots, answer.password), (Some(1), Some(true)));
        assert_eq!(answer.player_names, ["Sarge", "^1a \"b\"", "cut"]);
        assert!(read(b"\\mapname\\q3dm1").is_some() && read(b"\\challenge\\8").is_none());
    }
}
