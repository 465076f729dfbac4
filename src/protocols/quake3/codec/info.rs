//! Parses the `infoResponse` datagram, in which a server echoes the challenge and describes itself.

use encoding_rs::Encoding;

use crate::model::{BoundedText, Game, InfoString, Markup, Patch};

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct InfoResponse<'a> {
    pub challenge: &'a [u8],
    info: InfoString<'a>,
    protocol: i32,
    clients: u16,
    max_clients: u16,
}

/// The differences between games that affect how an `infoResponse` is read, and that the response does not
/// state.
#[derive(Clone, Copy)]
pub(crate) struct GameDialect {
    pub encoding: &'static Encoding,
    /// True if the server's `clients` value counts only humans, so that `bots` must be added to it.
    pub clients_excludes_bots: bool,
    pub markup: Markup,
}

impl<'a> InfoResponse<'a> {
    pub(super) fn parse(pairs: &'a [u8]) -> Option<Self> {
        let info = InfoString::parse(pairs)?;
        Some(Self {
            challenge: info.value(&["challenge"])?,
            protocol: info.number(&["protocol"])?,
            clients: info.number(&["clients"])?,
            max_clients: info.number(&["sv_maxclients"]).filter(|&max_clients| max_clients > 0)?,
            info,
        })
    }

    /// Returns the server's game. `implied` is the game of its heartbeat tag, and `alias` is another name
    /// that servers may use for that game. Returns `None` if the response's `gamename` is invalid or
    /// contradicts `implied`, or if neither names a game.
    pub(crate) fn game(&self, implied: Option<&Game>, alias: Option<&Game>) -> Option<Game> {
        let Some(name) = self.info.value(&["gamename"]) else { return implied.cloned() };
        let named: Game = str::from_utf8(name).ok()?.parse().ok()?;
        match implied {
            Some(game) => (*game == named || alias == Some(&named)).then(|| game.clone()),
            None => Some(named),
        }
    }

    pub(crate) fn fields(
        &self,
        GameDialect { encoding, clients_excludes_bots, markup }: GameDialect,
    ) -> Patch {
        let value = |keys| self.info.value(keys);
        let humans = self.info.number(&["g_humanplayers", "humans"]);
        let bots = self.info.number(&["bots"]);
        let bots = bots.or(humans.map(|humans| self.clients.saturating_sub(humans)));
        let uncounted = bots.filter(|_| clients_excludes_bots).unwrap_or(0);
        Patch {
            name: value(&["hostname", "sv_hostname"]).map(|it| text(it, encoding)),
            map: value(&["mapname"]).map(|it| text(it, encoding)),
            mode: Some(text(value(&["gametype"]).unwrap_or(b"0"), encoding)),
            version: self.protocol.to_string().parse().ok(),
            players: Some(self.clients.saturating_add(uncounted)),
            max_players: Some(self.max_clients),
            password: self.info.needs_password(),
            bots,
            markup: Some(markup),
            ..Patch::default()
        }
    }
}

fn text<const MAX: usize>(bytes: &[u8], encoding: &'static Encoding) -> BoundedText<MAX> {
    BoundedText::cleaned(encoding.decode_without_bom_handling(bytes).0.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUIRED: &str = r"\challenge\c\protocol\071\clients\2\sv_maxclients\8";

    #[test]
    fn the_first_of_two_keys_wins_and_every_required_one_is_needed() {
        let twice = format!(r"{REQUIRED}\clients\5\g_needpass\1");
        let fields = InfoResponse::parse(twice.as_bytes()).unwrap().fields(GameDialect {
            encoding: encoding_rs::UTF_8,
            clients_excludes_bots: false,
            markup: Markup::Quake3,
        });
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
            assert_eq!(InfoResponse::parse(REQUIRED.replace(from, to).as_bytes()), None, "{from}");
        }
    }

    #[test]
    fn the_game_s_name_must_agree_with_the_tag() {
        let game = |pair: &str, implied: Option<&str>| {
            let implied = implied.map(|name| name.parse().unwrap());
            InfoResponse::parse(format!("{REQUIRED}{pair}").as_bytes())
                .unwrap()
                .game(implied.as_ref(), None)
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
