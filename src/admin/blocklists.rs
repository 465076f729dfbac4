//! Block lists.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::blocklist_file::{self, Contents};
use super::call::{Call, Deed, Hits, Why, blocking, not_found};
use super::paging::{Paging, Position};
use super::route::{File, Json, Plain};
use crate::gate::Ranges;
use crate::model::{Blocklist, Game, Listing, Reason, Refusal};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    /// Report whom it would hit, and change nothing.
    #[serde(default)]
    dry_run: bool,
    /// Also take networks wider than a /8, or for IPv6 a /16.
    #[serde(default)]
    force: bool,
    /// For the audit log.
    #[serde(default)]
    reason: Reason,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Replaced {
    #[serde(flatten)]
    list: Blocklist,
    /// Lines that could not be read.
    skipped: usize,
    warnings: Vec<String>,
    dry_run: bool,
    hits: Hits,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Blocklists {
    blocklists: Vec<Blocklist>,
    #[serde(flatten)]
    position: Position,
}

fn name(call: &Call) -> Result<Game, Refusal> {
    call.argument(0)
        .parse()
        .map_err(|_| Refusal::invalid("a block list's name is 1 to 63 of A-Z a-z 0-9 . _ -"))
}

pub(super) async fn list(call: Call, paging: Paging, (): ()) -> Result<Json<Blocklists>, Refusal> {
    let page = paging.page(
        call.sanctions().blocklists.iter().map(|(list, _)| (list.name.clone(), list.clone())),
    );
    page.map(|(blocklists, position)| Json(Blocklists { blocklists, position }))
}

pub(super) async fn get(call: Call, _: Plain, (): ()) -> Result<String, Refusal> {
    let (name, sanctions) = (name(&call)?, call.sanctions());
    blocking(move || {
        let (_, networks) = sanctions
            .blocklists
            .iter()
            .find(|(list, _)| list.name == name)
            .ok_or_else(|| not_found("block list"))?;
        Ok(networks.iter().map(|network| format!("{network}\n")).collect())
    })
    .await
}

pub(super) async fn replace(
    call: Call,
    options: Options,
    File(file): File,
) -> Result<Json<Replaced>, Refusal> {
    let (name, Options { dry_run, force, reason }) = (name(&call)?, options);
    let Contents { networks, skipped, warnings } =
        blocking(move || blocklist_file::read(&file, force)).await?;
    let list =
        Blocklist { name, networks: networks.len(), author: call.author(), updated_at: call.now() };

    let (gate, stored, copy) = (call.tracker.gate.clone(), list.clone(), networks.clone());
    let ranges: Ranges = blocking(move || copy.iter().collect()).await;
    let is_hit = move |listing: &Listing| {
        ranges.contains(listing.id.endpoint.ip) && gate.policy().can_bar(listing.id.endpoint.ip)
    };
    let hits = call.sanction(dry_run, is_hit, move |ledger, _| {
        ledger.put_blocklist(stored.clone(), networks.clone());
        let target = format!("{} ({} networks)", stored.name, stored.networks);
        Ok(Deed { action: "blocklist.replace", target, reason: reason.clone() })
    });
    Ok(Json(Replaced { hits: hits.await?, list, skipped, warnings, dry_run }))
}

pub(super) async fn remove(call: Call, Why { reason }: Why, (): ()) -> Result<(), Refusal> {
    let name = name(&call)?;
    call.change(move |ledger, _| {
        ledger.remove_blocklist(&name).ok_or_else(|| not_found("block list"))?;
        Ok(Deed { action: "blocklist.remove", target: name.to_string(), reason: reason.clone() })
    })
    .await
}
