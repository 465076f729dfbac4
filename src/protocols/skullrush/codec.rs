//! SkullRush's URLs, and its list.

use http::Uri;
use serde::Serialize;

use crate::directory::{Encode, Encoder, Shown};
use crate::model::{Ip, json};

pub(super) static ENCODER: Encoder = Encoder { name: "skullrush", encode: Encode::Servers(list) };

/// The texts are still percent-encoded.
#[derive(Clone, Copy)]
pub(crate) enum Request<'a> {
    New { name: &'a str, key: &'a str },
    SetMap { map: &'a str, mode: &'a str, key: &'a str },
    SetPlayers { players: &'a str, max: &'a str, key: &'a str },
    Pulse { key: &'a str, new_key: &'a str },
    List,
}

impl<'a> Request<'a> {
    pub(crate) fn parse(uri: &'a Uri) -> Option<Self> {
        if uri.path().trim_matches('/') == "jsoned" {
            return Some(Self::List);
        }
        // From both ends and past the query, because a name may hold a bare `/` or `?`.
        let (verb, rest) =
            uri.path_and_query()?.as_str().trim_matches('/').strip_prefix("s/")?.split_once('/')?;
        let (rest, last) = rest.rsplit_once('/')?;
        let key = last.split('?').next()?;
        match verb {
            "new" => Some(Self::New { name: rest, key }),
            "setmapgm" => rest.rsplit_once('/').map(|(map, mode)| Self::SetMap { map, mode, key }),
            "setplayers" => {
                rest.split_once('/').map(|(players, max)| Self::SetPlayers { players, max, key })
            }
            "pulse" => Some(Self::Pulse { key: rest, new_key: key }),
            _ => None,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Server<'a> {
    name: &'a str,
    map: &'a str,
    game_mode: &'a str,
    players: u16,
    max_players: u16,
    #[serde(rename = "IP")]
    ip: Ip,
}

fn list(servers: &[Shown]) -> Vec<u8> {
    let servers = servers.iter().map(|Shown { endpoint, details, .. }| Server {
        name: &details.name,
        map: &details.map,
        game_mode: &details.mode,
        players: details.players(),
        max_players: details.max_players,
        ip: endpoint.ip,
    });
    json::to_bytes(&servers.collect::<Vec<_>>())
}
