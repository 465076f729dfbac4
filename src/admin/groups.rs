//! The handler for `GET /groups`, which counts servers by what they have in common. A flood of fake servers
//! stands out as one large group, even if it is spread over many subnets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::AuthorizedViewer;
use super::paging::PageInfo;
use super::server_search::{ServerSearch, folded_name};
use crate::geoip::AsnDatabase;
use crate::model::{Asn, Listing, Refusal, ServerDetails, Timestamp, shown};
use crate::net::http::typed::{Json, Query};

/// The lowest age of each age group, in seconds and as `min_age` writes it.
const AGES: [(u64, &str); 7] = [
    (0, "0s"),
    (300, "5m"),
    (900, "15m"),
    (3600, "1h"),
    (6 * 3600, "6h"),
    (86_400, "1d"),
    (7 * 86_400, "7d"),
];

#[derive(Deserialize, JsonSchema)]
pub(super) struct GroupQuery {
    /// What the servers of a group have in common. A server that has no operator, name, account or publisher is in no
    /// such group.
    by: GroupBy,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum GroupBy {
    Asn,
    Name,
    Account,
    Publisher,
    Age,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Groups")]
pub(super) struct GroupPage {
    groups: Vec<Group>,
    #[serde(flatten)]
    position: PageInfo,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    /// The value that the servers share, such as `AS64500` or a folded name.
    key: String,
    /// That value for people to read, such as the operator's name.
    label: String,
    servers: u32,
    players: u64,
    /// The parameters that make `/servers` find this group's servers, when they are added to the request's
    /// filters.
    filter: BTreeMap<&'static str, String>,
}

struct GroupTotals {
    servers: u32,
    players: u64,
    /// The fields of one of the group's servers, from which the group gets its key and its label.
    example: Arc<ServerDetails>,
}

/// A way of grouping, with whatever it needs to tell a server's group.
enum Grouping {
    Operator(Arc<AsnDatabase>),
    Name,
    Account,
    Publisher,
    /// `searched` is the range of ages that the search allows.
    Age {
        now: Timestamp,
        searched: RangeInclusive<Duration>,
    },
}

impl Grouping {
    /// Returns a number that identifies the server's group. Texts are hashed, so that a million different names
    /// need not be kept in memory. The hash has no random key, because a cursor must work on every front end.
    fn number(&self, listing: &Listing) -> Option<u64> {
        let hash = |text: &str| {
            (!text.is_empty()).then(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(text))
        };
        match self {
            Self::Operator(database) => {
                Some(database.operator(listing.id.endpoint.ip)?.number().into())
            }
            Self::Name => hash(&folded_name(&listing.details)),
            Self::Account => hash(listing.details.account()?.as_str()),
            Self::Publisher => hash(&listing.publisher()?.name),
            Self::Age { now, .. } => {
                let age = *now - listing.first_seen();
                Some(AGES.iter().rposition(|&(least, _)| age >= Duration::from_secs(least))? as u64)
            }
        }
    }

    fn describe(
        &self,
        number: u64,
        GroupTotals { servers, players, example }: GroupTotals,
    ) -> Option<Group> {
        let exact = |parameter, key: String, label: &str| {
            (key.clone(), label.to_owned(), [(parameter, key)].into())
        };
        let (key, label, filter) = match self {
            Self::Operator(database) => {
                let asn = Asn::new(number.try_into().ok()?)?;
                exact("asn", asn.to_string(), database.name(asn)?)
            }
            Self::Name => {
                exact("name", folded_name(&example).into(), &shown(&example.name, example.markup))
            }
            Self::Account => {
                let name = example.account()?.as_str();
                exact("account", name.into(), name)
            }
            Self::Publisher => {
                let name = &example.publisher()?.name;
                exact("publisher", name.to_string(), name)
            }
            Self::Age { searched, .. } => {
                let (least, most) = (AGES.get(number as usize)?, AGES.get(number as usize + 1));
                let label = match most {
                    Some((_, most)) if number == 0 => format!("Under {most}"),
                    Some((_, most)) => format!("{} to {most}", least.1),
                    None => format!("Over {}", least.1),
                };
                // A bound is left out if the search's own is narrower, because it would replace that one.
                let min_age =
                    Some(least).filter(|it| Duration::from_secs(it.0) > *searched.start());
                let max_age = most.filter(|it| Duration::from_secs(it.0) < *searched.end());
                let bounds = [("min_age", min_age), ("max_age", max_age)].into_iter();
                (
                    least.1.into(),
                    label,
                    bounds.filter_map(|(name, age)| Some((name, age?.1.into()))).collect(),
                )
            }
        };
        Some(Group { key, label, servers, players, filter })
    }
}

pub(super) async fn list(
    caller: AuthorizedViewer,
    Query(GroupQuery { by }): Query<GroupQuery>,
    Query(mut search): Query<ServerSearch>,
) -> Result<Json<GroupPage>, Refusal> {
    search.by = None;
    let grouping = match by {
        GroupBy::Asn => {
            Grouping::Operator(caller.tracker.gate().policy().require_asn_database()?.clone())
        }
        GroupBy::Name => Grouping::Name,
        GroupBy::Account => Grouping::Account,
        GroupBy::Publisher => Grouping::Publisher,
        GroupBy::Age => Grouping::Age { now: caller.tracker.now(), searched: search.ages() },
    };
    let mut totals = FxHashMap::<u64, GroupTotals>::default();
    for listing in search.matches(&caller)? {
        let Some(number) = grouping.number(&listing) else { continue };
        let players = u64::from(listing.details.players());
        let group = totals.entry(number).or_insert(GroupTotals {
            servers: 0,
            players: 0,
            example: listing.details,
        });
        group.servers += 1;
        group.players += players;
    }
    let keyed = totals
        .into_iter()
        .map(|(number, group)| ((Reverse(group.servers), number), (number, group)));
    let (page, position) = search.paging().page(keyed)?;
    let groups =
        page.into_iter().filter_map(|(number, group)| grouping.describe(number, group)).collect();
    Ok(Json(GroupPage { groups, position }))
}
