//! Parses SkullRush's request URLs, and encodes its JSON server list.

use http::Uri;
use serde::Serialize;

use crate::directory::{EncodeFn, ListEncoder, PublicListing};
use crate::model::{Ip, json};

pub(super) static ENCODER: ListEncoder =
    ListEncoder { name: "skullrush", encode: EncodeFn::Servers(list) };

/// A request, parsed from its URL. The string fields are still percent-encoded.
#[derive(Clone, Copy)]
pub(crate) enum SkullrushRequest<'a> {
    New { name: &'a str, key: &'a str },
    SetMap { map: &'a str, mode: &'a str, key: &'a str },
    SetPlayers { players: &'a str, max: &'a str, key: &'a str },
    Pulse { key: &'a str, new_key: &'a str },
    List,
}

impl<'a> SkullrushRequest<'a> {
    pub(crate) fn parse(uri: &'a Uri) -> Option<Self> {
        if uri.path().trim_matches('/') == "jsoned" {
            return Some(Self::List);
        }
        // A server's name may contain an unescaped `/` or `?`. So parse the path together with the query, and
        // take the verb from the front and the key from the back.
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
struct SkullrushServerJson<'a> {
    name: &'a str,
    map: &'a str,
    game_mode: &'a str,
    players: u16,
    max_players: u16,
    #[serde(rename = "IP")]
    ip: Ip,
}

fn list(servers: &[PublicListing]) -> Vec<u8> {
    let servers =
        servers.iter().map(|PublicListing { endpoint, details, .. }| SkullrushServerJson {
            name: &details.name,
            map: &details.map,
            game_mode: &details.mode,
            players: details.players(),
            max_players: details.max_players,
            ip: endpoint.ip,
        });
    json::to_bytes(&servers.collect::<Vec<_>>())
}
