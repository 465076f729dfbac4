//! The data behind one game's lock, and the code that turns a change of a listing into changes of rows.

use std::sync::Weak;

use arrayvec::ArrayVec;

use super::display::{DisplaySettings, PublicListing};
use super::join_codes::JoinCodeIndex;
use super::journal::EventJournal;
use super::listings_by_account::ListingsByAccount;
use super::listings_by_id::{ListingsById, MergedServer};
use super::row::Row;
use super::table::ServerTable;
use crate::mirror::ListingChange;
use crate::model::{Endpoint, Listing, ListingId, Protocol};

#[derive(Default)]
pub(super) struct GameState {
    pub table: ServerTable,
    pub listings_by_id: ListingsById,
    pub listings_by_account: ListingsByAccount,
    pub codes: JoinCodeIndex,
    /// The game's recent changes. The event readers own the journal, so it exists only while there are any.
    pub journal: Weak<EventJournal>,
    listings: usize,
    /// True once this state has been removed from the catalog. A writer that got a reference to it before the
    /// removal must look the game up again.
    pub is_removed: bool,
}

/// A row that was added (`old` is `None`), updated, or removed (`new` is `None`).
#[derive(Clone, Copy)]
pub(super) struct RowChange<'a> {
    pub old: Option<&'a Row>,
    pub new: Option<&'a Row>,
}

impl GameState {
    pub(super) fn is_unused(&self) -> bool {
        self.listings == 0 && self.table.is_empty() && self.journal.strong_count() == 0
    }

    pub(super) fn has_superseded(&self) -> bool {
        self.listings_by_id.has_superseded() || self.listings_by_account.has_superseded()
    }

    /// Applies a change of a listing, and calls `on_change` for each row that changes as a result.
    pub(super) fn apply(
        &mut self,
        change: &ListingChange,
        display_settings: &DisplaySettings,
        mut on_change: impl FnMut(RowChange<'_>),
    ) {
        let ListingId { endpoint, game } = &change.id;
        self.listings = self.listings + usize::from(change.listing.is_some())
            - usize::from(change.old.is_some());
        self.codes.apply(change);
        self.listings_by_account.apply(change);
        let [old_seats, new_seats] = change.details().map(|details| details.held_seats());
        if old_seats != new_seats {
            self.table.set_held_seats(*endpoint, new_seats);
        }
        // A public listing without a stable id gets its own row. Listings with a stable id are merged into
        // one row below. A private listing gets no row, which is the only thing that keeps it out of every
        // list, count and event.
        let own_row = change.listing.as_ref().and_then(|Listing { protocol, details, .. }| {
            let has_own = details.id().is_none() && !details.is_private();
            let protocol = protocol.known().filter(|_| has_own)?;
            Some((protocol, display_settings.show(game, *endpoint, details)))
        });
        let [old_id, new_id] = change.details().map(|details| details.id());
        if old_id.is_none() && new_id.is_none() {
            return self.replace(*endpoint, own_row, on_change);
        }

        let ids = || old_id.into_iter().chain(new_id.filter(|_| new_id != old_id));
        let mut before: ArrayVec<_, 3> =
            ids().filter_map(|id| Some(self.listings_by_id.join(id)?.endpoint)).collect();
        before.extend(old_id.is_none().then_some(*endpoint));
        self.listings_by_id.apply(change);
        // A server can send an identity only through the native protocol, so a merged row is always native.
        let row = |MergedServer { endpoint, details, second, .. }: MergedServer<'_>| {
            (
                Protocol::Native,
                PublicListing { second, ..display_settings.show(game, endpoint, details) },
            )
        };
        let public =
            ids().filter_map(|id| self.listings_by_id.join(id)).filter(|it| !it.is_private);
        let after: ArrayVec<_, 3> = public.map(row).chain(own_row).collect();

        // Old rows are removed first, so that event readers never see the server at two addresses at once.
        before.retain(|old| after.iter().all(|(_, new)| new.endpoint != *old));
        for gone in before {
            self.replace(gone, None, &mut on_change);
        }
        for new in after {
            self.replace(new.1.endpoint, Some(new), &mut on_change);
        }
    }

    /// Sets or removes the row at `endpoint`. If that changes anything, it calls `on_change` and records the
    /// change in the journal.
    pub(super) fn replace(
        &mut self,
        endpoint: Endpoint,
        new: Option<(Protocol, PublicListing)>,
        mut on_change: impl FnMut(RowChange<'_>),
    ) {
        let journal = self.journal.upgrade();
        let old_copy = journal.as_ref().and_then(|_| self.table.copy(endpoint));
        let mut has_changed = false;
        let mut note = |old: Option<&Row>, new: Option<&Row>| {
            has_changed = true;
            on_change(RowChange { old, new });
        };
        if let Some((protocol, PublicListing { second, details, location, .. })) = new {
            let row = Row { endpoint, protocol, details, location };
            self.table.insert(row, second, |old, new| note(old, Some(new)));
        } else if let Some(old) = self.table.remove(endpoint) {
            note(Some(&old), None);
        }
        if let Some(journal) = journal.filter(|_| has_changed) {
            journal.push(endpoint, old_copy, self.table.copy(endpoint));
        }
    }
}
