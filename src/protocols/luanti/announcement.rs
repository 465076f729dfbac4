//! Parses the announcement that a Luanti server posts: a multipart form whose `json` part holds the server's
//! fields.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::num::NonZeroU16;

use bytes::Bytes;
use futures_util::stream;
use multer::Multipart;
use serde::Deserialize;

use crate::model::{
    BoundedText, LargeFieldValue, LargeFieldValues, MetaPairs, Patch, Refusal, json,
};

/// The maximum bytes kept of `url` and of `privs`, each. This leaves room in `meta` for the other pairs.
const LONGEST_META: usize = 400;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum AnnounceAction {
    Start,
    Update,
    Delete,
}

/// The JSON that a Luanti server posts. Its `address` field is ignored, because it could name any host. A
/// server is listed only at the IP that its request came from.
#[derive(Deserialize)]
pub(crate) struct Announcement {
    pub(super) action: AnnounceAction,
    pub(super) port: NonZeroU16,
    name: Option<String>,
    description: Option<String>,
    version: Option<String>,
    gameid: Option<String>,
    clients: Option<u16>,
    clients_max: Option<u16>,
    clients_list: Option<Vec<String>>,
    password: Option<bool>,
    url: Option<String>,
    proto_min: Option<u16>,
    proto_max: Option<u16>,
    lag: Option<f32>,
    uptime: Option<f64>,
    creative: Option<bool>,
    damage: Option<bool>,
    pvp: Option<bool>,
    // The server sends the fields below only with the `start` action.
    mods: Option<Vec<String>>,
    mapgen: Option<String>,
    privs: Option<String>,
    dedicated: Option<bool>,
    rollback: Option<bool>,
    can_see_far_names: Option<bool>,
}

impl Announcement {
    pub(crate) async fn from_form(content_type: &str, body: Bytes) -> Result<Self, Refusal> {
        let broken = |why: &dyn std::fmt::Display| {
            Refusal::invalid(format_args!(
                "the body must be multipart/form-data with a part named json: {why}"
            ))
        };
        let boundary = multer::parse_boundary(content_type).map_err(|why| broken(&why))?;
        let mut form = Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
        while let Some(part) = form.next_field().await.map_err(|why| broken(&why))? {
            if part.name() == Some("json") {
                return Self::from_json(&part.bytes().await.map_err(|why| broken(&why))?);
            }
        }
        Err(broken(&"it has no such part"))
    }

    pub(crate) fn from_json(bytes: &[u8]) -> Result<Self, Refusal> {
        // Decode lossily, because the game sends whatever bytes its settings file holds, even if they are not
        // UTF-8.
        let text = String::from_utf8_lossy(bytes);
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(
            |error| {
                let why = json::explain(error.inner());
                match error.path().iter().next().filter(|_| error.inner().is_data()) {
                    Some(field) => {
                        Refusal::invalid(format_args!("the field \"{field}\" is wrong: {why}"))
                    }
                    None => Refusal::invalid(format_args!(
                        "the part json is not an announcement: {why}"
                    )),
                }
            },
        )
    }

    /// Converts the announcement to a patch. Omitted fields keep their values, except for the player names,
    /// which are cleared. A patch replaces all of `meta`, so the listing's current pairs, `known`, are merged
    /// into it.
    pub(crate) fn patch(&self, known: &MetaPairs) -> Result<Patch, Refusal> {
        let players = self.clients_list.as_deref().unwrap_or_default();
        let large = [
            self.description.as_deref().map(description),
            Some(list(players, LargeFieldValue::MAX_PLAYER_NAMES)),
            self.mods.as_deref().map(|mods| list(mods, LargeFieldValue::MAX_MODS)),
        ];
        let [description, players, mods] = large.map(|it| it.transpose().map_err(Refusal::invalid));
        Ok(Patch {
            name: self.name.as_deref().map(text),
            map: self.mapgen.as_deref().map(text),
            mode: self.gameid.as_deref().map(text),
            version: self.version.as_deref().map(text),
            players: self.clients,
            max_players: self.clients_max,
            password: self.password,
            meta: Some(self.meta(known).map_err(Refusal::invalid)?),
            large: LargeFieldValues([description?, players?, mods?]),
            ..Patch::default()
        })
    }

    fn meta(&self, known: &MetaPairs) -> Result<MetaPairs, String> {
        let word = |value: &Option<String>| {
            let value = text::<LONGEST_META>(value.as_deref()?);
            Some(value[..value.floor_char_boundary(LONGEST_META)].to_owned())
        };
        let number = |value: Option<u16>| value.map(|it| it.to_string());
        let flag = |value: Option<bool>| value.map(|it| it.to_string());
        let updates = [
            ("url", word(&self.url)),
            ("privs", word(&self.privs)),
            ("proto_min", number(self.proto_min)),
            ("proto_max", number(self.proto_max)),
            ("lag", self.lag.map(|seconds| format!("{:.3}", seconds.clamp(0.0, 3600.0)))),
            ("uptime", self.uptime.map(|seconds| (seconds as u32).to_string())),
            ("creative", flag(self.creative)),
            ("damage", flag(self.damage)),
            ("pvp", flag(self.pvp)),
            ("dedicated", flag(self.dedicated)),
            ("rollback", flag(self.rollback)),
            ("can_see_far_names", flag(self.can_see_far_names)),
        ];
        let mut pairs: BTreeMap<_, _> = known.pairs().collect();
        pairs.extend(updates.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
        MetaPairs::new(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

fn text<const MAX: usize>(text: &str) -> BoundedText<MAX> {
    BoundedText::cleaned(text.as_bytes())
}

fn description(text: &str) -> Result<LargeFieldValue, String> {
    let kept = text.chars().filter(|&it| LargeFieldValue::is_allowed_in_description(it));
    LargeFieldValue::description(&kept.take(LargeFieldValue::MAX_DESCRIPTION).collect::<String>())
}

fn list(items: &[String], most: usize) -> Result<LargeFieldValue, String> {
    let cleaned =
        items.iter().take(most).map(|item| text::<{ LargeFieldValue::MAX_ITEM }>(item).to_string());
    LargeFieldValue::list(&cleaned.collect::<Vec<_>>(), most)
}
