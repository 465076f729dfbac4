//! Keeps the book in step with the store's archive, and stores changes there.
//!
//! A change comes into force only by being read back, so the book always has just what the archive
//! has had. As a rule only the log's new entries are read. The archive is read whole at the start,
//! when the ledger has news, and when the last position has gone. That last means that the store has
//! lost something, and whatever the book has beyond it is then put back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tracing::warn;

use super::book::Book;
use super::change::Change;
use super::in_force::InForce;
use super::{format1, format2};
use crate::mirror::Mirror;
use crate::model::Timestamp;
use crate::store::{Archive, ArchiveError, Archived, Commit, Ledger, Page, Place};

type Result<T> = std::result::Result<T, ArchiveError>;

pub(super) struct Replica {
    archive: Arc<dyn Archive>,
    mirror: Arc<Mirror>,
    in_force: Arc<InForce>,
    reading: Mutex<Reading>,
    syncs_begun: AtomicU64,
    /// As of the last sync, for those who must not wait for the next.
    has_log: AtomicBool,
}

#[derive(Default)]
struct Reading {
    base: Base,
    /// What the book has and the archive has lost.
    lost: Option<Arc<Change>>,
    /// The number of the last sync that succeeded.
    synced: u64,
}

/// What a write builds on. The book has everything up to `place`.
#[derive(Clone, Default)]
pub(super) struct Base {
    place: Place,
    ledger: Arc<Ledger>,
}

impl Base {
    pub(super) fn has_log(&self) -> bool {
        self.place.format >= format2::FORMAT
    }
}

impl Replica {
    pub(super) fn new(
        archive: Arc<dyn Archive>,
        mirror: Arc<Mirror>,
        in_force: Arc<InForce>,
    ) -> Self {
        let (reading, syncs_begun, has_log) = Default::default();
        Self { archive, mirror, in_force, reading, syncs_begun, has_log }
    }

    pub(super) fn has_log(&self) -> bool {
        self.has_log.load(SeqCst)
    }

    pub(super) async fn base(&self) -> Base {
        self.reading.lock().await.base.clone()
    }

    /// Brings into force everything that the archive had when this was called.
    pub(super) async fn sync(&self) -> Result<()> {
        let called_after = self.syncs_begun.load(SeqCst);
        let mut reading = self.reading.lock().await;
        // Those who wait together are served by one round trip.
        if reading.synced > called_after {
            return Ok(());
        }
        let number = self.syncs_begun.fetch_add(1, SeqCst) + 1;
        loop {
            let page = self.archive.read_log(reading.base.place.position.as_deref()).await?;
            let is_last = page.is_last();
            if !continues(&reading.base.place, &page) {
                self.read_whole(&mut reading).await?;
                break;
            }
            if !page.entries.is_empty() {
                let apply = move |in_force: &InForce, now| {
                    let mut changes = page.entries.iter().map(|entry| format2::read_entry(entry));
                    changes.try_for_each(|change| change.map(|change| in_force.apply(change, now)))
                };
                self.off_thread(apply).await?;
            }
            if is_last {
                reading.base.place = page.place;
                break;
            }
            // Not yet the fingerprint: a later page may say that its ledger has news.
            reading.base.place.position = page.place.position;
        }
        reading.synced = number;
        self.has_log.store(reading.base.has_log(), SeqCst);
        Ok(())
    }

    async fn read_whole(&self, reading: &mut Reading) -> Result<()> {
        let archived = self.fetch(&reading.base.ledger).await?;
        let (place, ledger) = (archived.place.clone(), Ledger::clone(&archived.ledger));
        let our_format = reading.base.place.format;
        let join = move |in_force: &InForce, now| {
            let theirs = decode(&archived, now)?;
            in_force.edit(|ours| {
                let mut sum = theirs.sum();
                if [our_format, archived.place.format].contains(&format1::FORMAT) {
                    sum.removes.extend(format1::removals(ours, &theirs, now));
                }
                ours.apply(sum, now)
            });
            Ok(in_force.book().beyond(&theirs))
        };
        let lost = self.off_thread(join).await?;
        reading.lost = (!lost.is_empty()).then(|| lost.into());
        let has_log = place.format >= format2::FORMAT;
        let ledger = if has_log { format2::networks_of(ledger) } else { ledger };
        reading.base = Base { place, ledger: ledger.into() };
        Ok(())
    }

    /// The log first, because an entry is trimmed only once the ledger has it.
    async fn fetch(&self, held: &Ledger) -> Result<Archived> {
        let (mut place, mut log) = (Place::default(), Vec::new());
        loop {
            let page = self.archive.read_log(place.position.as_deref()).await?;
            let is_last = page.is_last();
            if !page.follows {
                log.clear();
            }
            log.extend(page.entries);
            place = page.place;
            if !is_last {
                continue;
            }
            let ledger = self.archive.read_ledger(held).await?;
            let was_first = place.format == format1::FORMAT;
            // If the format has risen meanwhile, the ledger is not of the format that was read.
            if was_first && self.archive.read_log(None).await?.place.format != format1::FORMAT {
                continue;
            }
            place.fingerprint = ledger.manifest().fingerprint();
            return Ok(Archived { place, ledger: ledger.into(), log });
        }
    }

    /// Adds a small change to the log, and returns the log's length.
    pub(super) async fn append(&self, entry: Bytes) -> Result<usize> {
        self.archive.append(entry).await
    }

    /// Whether a write on `base` would be in format 1.
    pub(super) fn is_held_back(&self, base: &Base) -> bool {
        !base.has_log() && self.archive.has_old_front_ends()
    }

    /// Stores `change` in a new ledger, and returns whether there was anything to store. The first
    /// such write after the last old front end has gone raises the format.
    pub(super) async fn commit(&self, base: Base, change: Arc<Change>) -> Result<bool> {
        if !self.is_held_back(&base) {
            return self.snapshot(base, Some(change)).await.map(|()| true);
        }
        let next = self.off_thread(move |_, now| format1::apply(&base.ledger, &change, now));
        let Some(ledger) = next.await?.map(Arc::new) else { return Ok(false) };
        let commit = Commit { base: base.place, format: format1::FORMAT, ledger, has_news: false };
        self.archive.commit(commit).await.map(|()| true)
    }

    /// Sums up the book and any `news` in the ledger, so that the log can be trimmed.
    pub(super) async fn snapshot(&self, base: Base, news: Option<Arc<Change>>) -> Result<()> {
        let has_news = news.is_some();
        let sum_up = move |in_force: &InForce, now| {
            let mut book = in_force.book().clone();
            book.apply(news.as_deref().cloned().unwrap_or_default(), now);
            Ok(format2::snapshot(&book.sum()).into())
        };
        let ledger = self.off_thread(sum_up).await?;
        let commit = Commit { base: base.place, format: format2::FORMAT, ledger, has_news };
        self.archive.commit(commit).await
    }

    /// Puts back what the last sync found that the archive has lost.
    pub(super) async fn restore(&self) -> Result<()> {
        let (base, lost) = {
            let reading = self.reading.lock().await;
            (reading.base.clone(), reading.lost.clone())
        };
        if let Some(lost) = lost
            && self.commit(base, lost).await?
        {
            report_restored();
            self.sync().await?;
        }
        Ok(())
    }

    /// Writes the ledger again if Redis has evicted a part, without which no front end could start.
    pub(super) async fn mend(&self, round: usize) -> Result<()> {
        let base = self.base().await;
        if !self.archive.has_lost_parts(&base.place, round).await {
            return Ok(());
        }
        if base.has_log() {
            self.snapshot(base, None).await?;
        } else {
            let Base { place, ledger } = base;
            let commit = Commit { format: place.format, base: place, ledger, has_news: false };
            self.archive.commit(commit).await?;
        }
        report_restored();
        Ok(())
    }

    /// For work that grows with the book.
    pub(super) async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&InForce, Timestamp) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (in_force, now) = (self.in_force.clone(), self.mirror.clock.now());
        let panicked = |_| ArchiveError::Damaged("the tracker failed to read its bans".into());
        spawn_blocking(move || work(&in_force, now)).await.map_err(panicked)?
    }
}

/// Whether `page` has all that is new since `place`.
fn continues(place: &Place, page: &Page) -> bool {
    let has_lost_ledger = page.place.fingerprint.is_empty() && !place.fingerprint.is_empty();
    let has_news = page.entries.iter().any(|entry| entry.is_empty());
    page.place == *place || (page.follows && !has_news && !has_lost_ledger)
}

pub(super) fn decode(Archived { place, ledger, log }: &Archived, now: Timestamp) -> Result<Book> {
    let changes = match place.format {
        format1::FORMAT => vec![format1::read(ledger)?],
        _ => format2::read(ledger, log)?,
    };
    Ok(Book::of(changes, now))
}

fn report_restored() {
    warn!("Redis had lost bans, block lists or rules, so this front end has put them back");
}
