//! A server's `infoResponse`.

use std::str::FromStr;

use crate::model::{Game, Patch, Text};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Info<'a> {
    pub challenge: &'a [u8],
    game: Option<&'a [u8]>,
    pub fields: Box<Patch>,
}

impl<'a> Info<'a> {
    pub(super) fn parse(pairs: &'a [u8]) -> Option<Self> {
        let end = pairs.iter().position(|&byte| byte == 0).unwrap_or(pairs.len());
        let parts: Vec<_> = pairs[..end]
            .trim_ascii_end()
            .strip_prefix(b"\\")?
            .split(|&byte| byte == b'\\')
            .collect();
        // The first of two equal keys wins.
        let value = |key: &str| {
            parts
                .as_chunks()
                .0
                .iter()
                .find(|[name, _]| *name == key.as_bytes())
                .map(|&[_, value]| value)
        };
        let fields = Patch {
            name: value("hostname").map(Text::cleaned),
            map: value("mapname").map(Text::cleaned),
            mode: Some(Text::cleaned(value("gametype").unwrap_or(b"0"))),
            version: number::<i32>(value("protocol")?)?.to_string().parse().ok(),
            players: Some(number(value("clients")?)?),
            max_players: Some(number(value("sv_maxclients")?).filter(|&places| places > 0)?),
            password: value("g_needpass").and_then(number::<i32>).map(|flags| flags != 0),
            ..Patch::default()
        };
        Some(Self {
            challenge: value("challenge")?,
            game: value("gamename"),
            fields: fields.into(),
        })
    }

    /// The server's game, if it agrees with the one that its tag `implies`.
    pub(crate) fn game(&self, implied: Option<&Game>) -> Option<Game> {
        match self.game {
            Some(name) => str::from_utf8(name)
                .ok()?
                .parse()
                .ok()
                .filter(|game| implied.is_none_or(|implied| implied == game)),
            None => implied.cloned(),
        }
    }
}

fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUIRED: &str = r"\challenge\c\protocol\071\clients\2\sv_maxclients\8";

    #[test]
    fn the_first_of_two_keys_wins_and_every_required_one_is_needed() {
        let twice = format!(r"{REQUIRED}\clients\5\g_needpass\1");
        let fields = Info::parse(twice.as_bytes()).unwrap().fields;
        assert_eq!(
            (fields.players, fields.version.as_deref(), fields.mode.as_deref(), fields.password),
            (Some(2), Some("71"), Some("0"), Some(true))
        );
        for (from, to) in [
            ("challenge", "x"),
            ("protocol", "x"),
            (r"\clients", r"\x"),
            ("071", "7a"),
            (r"\8", r"\0"),
        ] {
            assert_eq!(Info::parse(REQUIRED.replace(from, to).as_bytes()), None, "{from}");
        }
    }

    #[test]
    fn the_game_s_name_must_agree_with_the_tag() {
        let game = |pair: &str, implied: Option<&str>| {
            let implied = implied.map(|name| name.parse().unwrap());
            Info::parse(format!("{REQUIRED}{pair}").as_bytes())
                .unwrap()
                .game(implied.as_ref())
                .map(|game| game.to_string())
        };
        assert_eq!(game("", Some("et")).as_deref(), Some("et"));
        assert_eq!(game(r"\gamename\Xonotic", None).as_deref(), Some("Xonotic"));
        assert_eq!(
            [game("", None), game(r"\gamename\Xonotic", Some("et")), game(r"\gamename\a b", None)],
            [None, None, None]
        );
    }
}
