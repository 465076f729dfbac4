//! The fields of a listing (name, map, players and so on), and how a patch is applied to them.

use std::sync::{Arc, LazyLock};

use super::{
    Account, BoundedText, HeldSeats, Hostname, JoinCode, LanAddress, LargeFieldValues, Markup,
    MetaPairs, Patch, Publisher, Queried, StableId, Tags, Timestamp,
};

/// The fields of a listing: those that the server reports about itself, and those that the tracker sets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ServerDetails {
    pub name: BoundedText<128>,
    pub map: BoundedText<64>,
    pub mode: BoundedText<64>,
    pub version: BoundedText<64>,
    /// The count that the server sent, which may exceed `max_players`. [`Self::players`] returns it capped.
    reported_players: u16,
    pub max_players: u16,
    pub password: bool,
    pub markup: Markup,
    pub meta: MetaPairs,
    /// When the server was first seen, if that was before this registration, and otherwise zero. It is not a
    /// rare field, because most servers have restarted at some time.
    first_seen: Timestamp,
    rare: Option<Box<RareFields>>,
}

/// The fields that most servers do not set. They are boxed, so a server with none of them pays only for a
/// null pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
struct RareFields {
    id: Option<StableId>,
    publisher: Option<Arc<Publisher>>,
    reachable: Option<bool>,
    round_trip_ms: u16,
    queried: Option<Arc<Queried>>,
    bots: u16,
    private: bool,
    joinable: bool,
    draining: bool,
    tags: Tags,
    large: LargeFieldValues,
    hidden: Option<Box<HiddenFields>>,
}

/// The fields that never appear in server lists. Even fewer servers have these than have [`RareFields`], so
/// they are in a second box.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct HiddenFields {
    relay_only: bool,
    account: Option<Account>,
    held_seats: HeldSeats,
    lan: Option<LanAddress>,
    query_port: u16,
    hostname: Option<Hostname>,
    code: Option<JoinCode>,
    outside_port: Option<u16>,
    last_pulse: Option<Timestamp>,
    unknown: Vec<UnknownField>,
}

/// A stored field whose tag this release does not know, because a later release wrote it. It is kept so that
/// rewriting the record does not lose it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct UnknownField {
    pub tag: u8,
    pub value: Box<[u8]>,
}

impl UnknownField {
    /// Tags from this number upwards belong to fields that the tracker sets. Lower tags belong to fields that
    /// the server sets.
    pub(crate) const FIRST_TRACKER_TAG: u8 = 128;
}

static NO_RARE_FIELDS: RareFields = RareFields {
    id: None,
    publisher: None,
    reachable: None,
    round_trip_ms: 0,
    queried: None,
    bots: 0,
    private: false,
    joinable: false,
    draining: false,
    tags: Tags::NONE,
    large: LargeFieldValues::NONE,
    hidden: None,
};

static NO_HIDDEN_FIELDS: HiddenFields = HiddenFields {
    relay_only: false,
    account: None,
    held_seats: HeldSeats::NONE,
    lan: None,
    query_port: 0,
    hostname: None,
    code: None,
    outside_port: None,
    last_pulse: None,
    unknown: Vec::new(),
};

impl ServerDetails {
    pub(crate) const BYTES_WITHOUT_TEXT: usize = size_of::<(Self, RareFields)>();

    /// Returns details with every field empty. All servers that have set no fields share this one allocation.
    pub(crate) fn blank() -> Arc<Self> {
        static BLANK: LazyLock<Arc<ServerDetails>> = LazyLock::new(Arc::default);
        BLANK.clone()
    }

    /// Returns these details with `patch` applied. If the patch changes nothing, the same `Arc` is returned.
    pub(crate) fn patched(self: &Arc<Self>, patch: Patch) -> Arc<Self> {
        let details = self.edited(|details, rare, hidden| {
            replace(&mut details.name, patch.name);
            replace(&mut details.map, patch.map);
            replace(&mut details.mode, patch.mode);
            replace(&mut details.version, patch.version);
            replace(&mut details.reported_players, patch.players);
            replace(&mut details.max_players, patch.max_players);
            replace(&mut details.password, patch.password);
            replace(&mut details.markup, patch.markup);
            replace(&mut details.meta, patch.meta);
            replace(&mut details.first_seen, patch.first_seen);
            replace(&mut rare.id, patch.id.map(Some));
            replace(&mut rare.publisher, patch.publisher.map(Some));
            replace(&mut rare.reachable, patch.reachable.map(Some));
            replace(&mut rare.round_trip_ms, patch.round_trip_ms);
            replace(&mut rare.queried, patch.queried);
            replace(&mut rare.bots, patch.bots);
            replace(&mut rare.private, patch.private);
            replace(&mut rare.joinable, patch.joinable);
            replace(&mut rare.draining, patch.draining);
            replace(&mut rare.tags, patch.tags);
            for (field, value) in rare.large.0.iter_mut().zip(patch.large.0) {
                replace(field, value.map(|value| (!value.is_empty()).then_some(value)));
            }
            replace(&mut hidden.relay_only, patch.relay_only);
            replace(&mut hidden.account, patch.account.map(Some));
            replace(&mut hidden.held_seats, patch.held_seats);
            replace(&mut hidden.lan, patch.lan);
            replace(&mut hidden.query_port, patch.query_port);
            replace(&mut hidden.hostname, patch.hostname);
            replace(&mut hidden.outside_port, patch.outside_port.map(Some));
            replace(&mut hidden.last_pulse, patch.last_pulse.map(Some));
            hidden.code = hidden.code.filter(|_| !patch.replaces_code).or(patch.code);
        });
        if details == **self { self.clone() } else { Arc::new(details) }
    }

    /// Returns a patch that would turn blank details into these. Unknown fields are not included.
    pub(crate) fn to_patch(&self) -> Patch {
        let (rare, hidden) = (self.rare(), self.hidden());
        Patch {
            name: Some(self.name.clone()),
            map: Some(self.map.clone()),
            mode: Some(self.mode.clone()),
            version: Some(self.version.clone()),
            players: Some(self.reported_players),
            max_players: Some(self.max_players),
            bots: Some(rare.bots),
            password: Some(self.password),
            markup: Some(self.markup),
            private: Some(rare.private),
            joinable: Some(rare.joinable),
            draining: Some(rare.draining),
            meta: Some(self.meta.clone()),
            tags: Some(rare.tags.clone()),
            large: rare.large.clone(),
            relay_only: Some(hidden.relay_only),
            lan: Some(hidden.lan),
            query_port: Some(hidden.query_port),
            hostname: Some(hidden.hostname.clone()),
            id: rare.id,
            publisher: rare.publisher.clone(),
            account: hidden.account.clone(),
            held_seats: Some(hidden.held_seats.clone()),
            reachable: rare.reachable,
            round_trip_ms: Some(rare.round_trip_ms),
            queried: Some(rare.queried.clone()),
            outside_port: hidden.outside_port,
            code: hidden.code,
            replaces_code: false,
            last_pulse: hidden.last_pulse,
            first_seen: self.first_seen(),
        }
    }

    /// Returns a copy with all the large fields replaced by `large`. Use this to attach texts to values that
    /// have only a digest. [`Self::patched`] cannot do that, because it treats equal digests as no change.
    pub(crate) fn with_large_fields(&self, large: LargeFieldValues) -> Arc<Self> {
        self.edited(|_, rare, _| rare.large = large).into()
    }

    /// Returns these details with [`Self::first_seen`] set or cleared.
    pub(crate) fn with_first_seen(self: Arc<Self>, first_seen: Option<Timestamp>) -> Arc<Self> {
        if first_seen == self.first_seen() {
            return self;
        }
        let details =
            Self { first_seen: first_seen.unwrap_or_default(), ..Arc::unwrap_or_clone(self) };
        if details == *Self::blank() { Self::blank() } else { details.into() }
    }

    pub(crate) fn with_unknown_fields(self: Arc<Self>, unknown: Vec<UnknownField>) -> Arc<Self> {
        if unknown == self.unknown_fields() {
            return self;
        }
        self.edited(|_, _, hidden| hidden.unknown = unknown).into()
    }

    /// Returns these details with the tracker's own fields (check result, join code and so on) copied from
    /// `held`, the stored details. A server that registers again replaces only the fields that it sets
    /// itself.
    pub(crate) fn with_tracker_fields_of(self: Arc<Self>, held: &Self) -> Arc<Self> {
        if held.reachable().is_none() && held.rare().hidden.is_none() {
            return self;
        }
        let unknown = held.unknown_fields().iter();
        let tracker_fields = unknown.filter(|field| field.tag >= UnknownField::FIRST_TRACKER_TAG);
        Arc::new(self.edited(|_, rare, hidden| {
            (rare.reachable, rare.round_trip_ms) = (held.reachable(), held.round_trip_ms());
            rare.queried = held.rare().queried.clone();
            hidden.outside_port = held.outside_port();
            hidden.last_pulse = held.last_pulse();
            hidden.held_seats = held.held_seats().clone();
            hidden.code = held.hidden().code.or(hidden.code);
            hidden.unknown = tracker_fields.cloned().collect();
        }))
    }

    /// Returns only the fields that server lists show, which excludes the large and hidden fields. The result
    /// of the reachability check is kept only if `is_checked`, meaning that the game has checks turned on.
    pub(crate) fn for_lists(self: Arc<Self>, is_checked: bool) -> Arc<Self> {
        let reachable = self.reachable().filter(|_| is_checked);
        if self.large().is_empty() && self.rare().hidden.is_none() && reachable == self.reachable()
        {
            return self;
        }
        Arc::new(self.edited(|_, rare, hidden| {
            (rare.reachable, rare.large) = (reachable, LargeFieldValues::NONE);
            rare.queried = rare.queried.take().filter(|_| is_checked);
            rare.private = self.is_private();
            *hidden = HiddenFields::default();
        }))
    }

    /// Returns a copy with `edit` applied. The rare and hidden fields are boxed only if they are not empty.
    fn edited(&self, edit: impl FnOnce(&mut Self, &mut RareFields, &mut HiddenFields)) -> Self {
        let mut details = self.clone();
        let mut rare = details.rare.take().map_or_else(|| NO_RARE_FIELDS.clone(), |rare| *rare);
        let mut hidden = rare.hidden.take().map_or_else(HiddenFields::default, |hidden| *hidden);
        edit(&mut details, &mut rare, &mut hidden);
        rare.hidden = (hidden != NO_HIDDEN_FIELDS).then(|| hidden.into());
        details.rare = (rare != NO_RARE_FIELDS).then(|| rare.into());
        details
    }

    fn rare(&self) -> &RareFields {
        self.rare.as_deref().unwrap_or(&NO_RARE_FIELDS)
    }

    fn hidden(&self) -> &HiddenFields {
        self.rare().hidden.as_deref().unwrap_or(&NO_HIDDEN_FIELDS)
    }

    pub(crate) fn id(&self) -> Option<StableId> {
        self.rare().id
    }

    /// When the server was first seen, if it has had an earlier registration. [`super::Listing::first_seen`]
    /// gives the time for any server.
    pub(crate) fn first_seen(&self) -> Option<Timestamp> {
        Some(self.first_seen).filter(|at| at.0 > 0)
    }

    pub(crate) fn publisher(&self) -> Option<&Publisher> {
        self.rare().publisher.as_deref()
    }

    /// The result of the last reachability check, or `None` if there has been no check.
    pub(crate) fn reachable(&self) -> Option<bool> {
        self.rare().reachable
    }

    /// How long the check took that first gave the result in [`Self::reachable`], or 0 if there was none.
    pub(crate) fn round_trip_ms(&self) -> u16 {
        self.rare().round_trip_ms
    }

    /// Returns `Some` if the name and the counts are the server's answer to the last query.
    pub(crate) fn queried(&self) -> Option<&Queried> {
        self.rare().queried.as_deref()
    }

    /// The hostname that lists show, which has been seen to lead to the server's IP.
    pub(crate) fn verified_hostname(&self) -> Option<&Hostname> {
        self.queried()?.hostname.as_ref()
    }

    /// The hostname that the server has registered, which may be anyone's.
    pub(crate) fn claimed_hostname(&self) -> Option<&Hostname> {
        self.hidden().hostname.as_ref()
    }

    /// The port that the server has registered for queries.
    pub(crate) fn query_port(&self) -> Option<u16> {
        Some(self.hidden().query_port).filter(|&port| port > 0)
    }

    pub(crate) fn tags(&self) -> &Tags {
        &self.rare().tags
    }

    pub(crate) fn large(&self) -> &LargeFieldValues {
        &self.rare().large
    }

    /// A server that hides its address is private even if it has not said so, because a list would show that
    /// address.
    pub(crate) fn is_private(&self) -> bool {
        self.rare().private || self.is_relay_only()
    }

    /// Whether players must reach the server through a relay, and are never told its address.
    pub(crate) fn is_relay_only(&self) -> bool {
        self.hidden().relay_only
    }

    pub(crate) fn is_joinable(&self) -> bool {
        self.rare().joinable
    }

    /// Whether the server wants no more players, because it is going to stop.
    pub(crate) fn is_draining(&self) -> bool {
        self.rare().draining
    }

    pub(crate) fn account(&self) -> Option<&Account> {
        self.hidden().account.as_ref()
    }

    pub(crate) fn held_seats(&self) -> &HeldSeats {
        &self.hidden().held_seats
    }

    /// Whether both have the same stable id, the same account or the same publisher. One may then replace the
    /// other at its address, whatever their keys.
    pub(crate) fn has_same_owner(&self, other: &Self) -> bool {
        (self.id().is_some() && self.id() == other.id())
            || (self.account().is_some() && self.account() == other.account())
            || self
                .publisher()
                .zip(other.publisher())
                .is_some_and(|(own, others)| own.name == others.name)
    }

    pub(crate) fn needs_code(&self) -> bool {
        self.is_private() || self.is_joinable()
    }

    /// Returns the join code while the server is private or joinable. Otherwise any code stays in the record,
    /// but players cannot find the server with it.
    pub(crate) fn code_in_use(&self) -> Option<JoinCode> {
        self.hidden().code.filter(|_| self.needs_code())
    }

    pub(crate) fn lan(&self) -> Option<LanAddress> {
        self.hidden().lan
    }

    /// The source port of the last datagram from the game's own socket, as the tracker saw it after any NAT.
    pub(crate) fn outside_port(&self) -> Option<u16> {
        self.hidden().outside_port
    }

    /// The time of a SkullRush server's last pulse, which is that protocol's heartbeat and replaces the key.
    pub(crate) fn last_pulse(&self) -> Option<Timestamp> {
        self.hidden().last_pulse
    }

    pub(crate) fn unknown_fields(&self) -> &[UnknownField] {
        &self.hidden().unknown
    }

    /// Returns each text value with the name of its field, except for the large fields. For `meta` only the
    /// values are returned, because the keys are chosen by the game and not by the person who runs the
    /// server.
    pub(crate) fn short_texts(&self) -> impl Iterator<Item = (FieldName<'_>, &str)> {
        let plain = [
            ("name", &*self.name),
            ("map", &self.map),
            ("mode", &self.mode),
            ("version", &self.version),
        ];
        let tags = self.tags().iter().map(|tag| ("tags", tag));
        let hostname = self.verified_hostname().map(|name| ("hostname", &**name));
        let named = plain
            .into_iter()
            .chain(tags)
            .chain(hostname)
            .map(|(field, text)| (FieldName::Named(field), text));
        named.chain(self.meta.pairs().map(|(key, value)| (FieldName::Meta(key), value)))
    }

    /// The total size in bytes of the text fields, including the large fields.
    pub(crate) fn text_bytes(&self) -> usize {
        let tags = self.tags().as_lines();
        let texts = [&*self.name, &self.map, &self.mode, &self.version, tags].map(str::len);
        texts.iter().sum::<usize>() + self.meta.bytes() + self.large().bytes()
    }

    /// The number of players, capped at `max_players` if that is set. A server that reports more is listed as
    /// full.
    pub(crate) fn players(&self) -> u16 {
        if self.is_full() { self.max_players } else { self.reported_players }
    }

    /// The number of bots. Bots count as players, so the result is capped at [`Self::players`].
    pub(crate) fn bots(&self) -> u16 {
        self.rare().bots.min(self.players())
    }

    pub(crate) fn humans(&self) -> u16 {
        self.players() - self.bots()
    }

    /// The number of players who can still join, or `None` if the server has not set `max_players`.
    pub(crate) fn free_player_slots(&self) -> Option<u16> {
        (self.max_players > 0).then(|| self.max_players - self.players())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.max_players > 0 && self.reported_players >= self.max_players
    }
}

fn replace<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

/// The name of the field that a text came from, such as `name` or `meta.KEY`.
#[derive(Clone, Copy, strum::Display)]
pub(crate) enum FieldName<'a> {
    #[strum(to_string = "{0}")]
    Named(&'static str),
    #[strum(to_string = "meta.{0}")]
    Meta(&'a str),
}
