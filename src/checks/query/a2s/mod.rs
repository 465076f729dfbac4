//! Valve's A2S. The tracker asks for the server's `info`, and then for its players' names. Either request may have to
//! be repeated with a challenge, and either reply may be `split` over several datagrams.

mod info;
mod split;

use self::info::Reader;
use self::split::SplitReply;
use super::{Answer, CONNECTIONLESS, Exchange, Progress};

const INFO_REQUEST: &[u8] = b"TSource Engine Query\0";
const PLAYERS_REQUEST: &[u8] = b"U";
const NO_CHALLENGE: [u8; 4] = [0xff; 4];
const MOST_CHALLENGES: u32 = 4;

const CHALLENGE: u8 = b'A';
const INFO: u8 = b'I';
const GOLDSRC_INFO: u8 = b'm';
const PLAYERS: u8 = b'D';

#[derive(Default)]
pub(in crate::checks) struct A2sExchange {
    challenge: Option<[u8; 4]>,
    challenges_seen: u32,
    split: SplitReply,
    /// The info, once it has come.
    answer: Option<Answer>,
}

impl Exchange for A2sExchange {
    fn request(&self) -> Vec<u8> {
        match (&self.answer, self.challenge) {
            (None, None) => [CONNECTIONLESS, INFO_REQUEST].concat(),
            (None, Some(challenge)) => [CONNECTIONLESS, INFO_REQUEST, &challenge].concat(),
            (Some(_), challenge) => {
                [CONNECTIONLESS, PLAYERS_REQUEST, &challenge.unwrap_or(NO_CHALLENGE)].concat()
            }
        }
    }

    fn receive(&mut self, datagram: &[u8]) -> Progress {
        let progress = match datagram.strip_prefix(CONNECTIONLESS) {
            Some(message) => self.read(message),
            None => self.split.add(datagram).and_then(|message| self.read(&message)),
        };
        progress.unwrap_or(Progress::Wait)
    }

    /// Many games never answer the request for players.
    fn take_partial(&mut self) -> Option<Answer> {
        self.answer.take()
    }
}

impl A2sExchange {
    /// Returns `None` for a message that is malformed, or that was not asked for. Some GoldSrc servers answer one
    /// request with both kinds of info and the players.
    fn read(&mut self, message: &[u8]) -> Option<Progress> {
        let (&kind, body) = message.split_first()?;
        let info = match (kind, &self.answer) {
            (CHALLENGE, _) if self.challenges_seen < MOST_CHALLENGES => {
                (self.challenge, self.challenges_seen) =
                    (Some(*body.first_chunk()?), self.challenges_seen + 1);
                return Some(Progress::Send);
            }
            (PLAYERS, Some(_)) => {
                let answer = Answer { player_names: player_names(body), ..self.answer.take()? };
                return Some(Progress::Done(answer.into()));
            }
            (INFO, None) => info::read(body)?,
            (GOLDSRC_INFO, None) => info::read_goldsrc(body)?,
            _ => return None,
        };
        if info.players == 0 {
            return Some(Progress::Done(info.into()));
        }
        self.answer = Some(info);
        Some(Progress::Send)
    }
}

/// Reads as many players as the count says, or to the end if there are more than one byte can count.
fn player_names(body: &[u8]) -> Vec<String> {
    const INDEX: usize = 1;
    const SCORE_AND_TIME: usize = 8;
    let mut reader = Reader(body);
    let count = usize::from(reader.byte().unwrap_or(0));
    let mut names = Vec::from_iter(std::iter::from_fn(|| {
        reader.skip(INDEX)?;
        let name = reader.text()?;
        reader.skip(SCORE_AND_TIME).map(|()| name)
    }));
    // The Ship adds each player's deaths and money after the list.
    if names.len() <= usize::from(u8::MAX) {
        names.truncate(count);
    }
    // CS:GO sends this in place of the names that it hides.
    names.retain(|name| name != "Max Players");
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    /// "Test" on de_dust, with 3 of 16 players, of whom one is a bot.
    const REPLY: &str = "ffffffff4911546573740064655f647573740063737472696b6500435300f000031001646c0001312e3000808769";

    fn players_reply(names: &[&str]) -> Vec<u8> {
        let players =
            names.iter().flat_map(|name| [&[0], name.as_bytes(), &[0], &[0xff; 8]].concat());
        [CONNECTIONLESS, &[PLAYERS, names.len() as u8], &Vec::from_iter(players)].concat()
    }

    #[test]
    fn both_requests_repeat_the_challenge() {
        let mut exchange = A2sExchange::default();
        assert_eq!(exchange.request(), b"\xff\xff\xff\xffTSource Engine Query\0");
        assert_eq!(exchange.receive(b"\xff\xff\xff\xffAabcd"), Progress::Send);
        assert!(exchange.request().ends_with(b"Query\0abcd"));
        assert_eq!(exchange.receive(&players_reply(&["early"])), Progress::Wait);
        assert_eq!(exchange.receive(&hex::decode(REPLY).unwrap()), Progress::Send);
        assert_eq!(exchange.request(), b"\xff\xff\xff\xffUabcd");
        let Progress::Done(answer) = exchange.receive(&players_reply(&["al", "Max Players"]))
        else {
            panic!()
        };
        let (map, mode, version) = (Some("de_dust".into()), Some("CS".into()), Some("1.0".into()));
        let expected = Answer {
            name: "Test".into(),
            map,
            mode,
            version,
            players: 3,
            max_players: 16,
            bots: Some(1),
            password: Some(false),
            player_names: vec!["al".into()],
            ..Answer::default()
        };
        assert_eq!(*answer, expected);
    }

    #[test]
    fn a_server_cannot_send_challenges_forever() {
        let mut exchange = A2sExchange::default();
        let resent =
            (0..100).filter(|_| exchange.receive(b"\xff\xff\xff\xffAabcd") == Progress::Send);
        assert_eq!(resent.count(), 4);
    }

    #[test]
    fn an_info_that_is_cut_after_its_counts_is_still_an_answer() {
        let reply = hex::decode(REPLY).unwrap();
        let players = |length| {
            let mut exchange = A2sExchange::default();
            exchange.receive(&reply[..length]);
            exchange.take_partial().map(|answer| answer.players)
        };
        assert!((0..34).all(|length| players(length).is_none()));
        assert!((34..=reply.len()).all(|length| players(length) == Some(3)));
    }

    #[test]
    fn more_than_255_players_are_all_read() {
        assert_eq!(player_names(&players_reply(&["al"; 300])[5..]).len(), 300);
    }
}
