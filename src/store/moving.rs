//! A tracker that moves from the embedded store to Redis brings its bans along.

use std::path::Path;

use anyhow::bail;
use tracing::{info, warn};

use super::{CommitError, Join, Store, embedded};
use crate::model::Timestamp;

const HOW: &str = "to move them, see \"Moving to Redis\" in docs/operations.md";

/// Copies the data directory's ledger to a Redis that has none. One that has its own may be another
/// team's, and a forgotten data directory must not change it, so then this only says what is missing.
pub(super) async fn bring_ledger(
    data_dir: &Path,
    redis: &impl Store,
    join: Join,
) -> anyhow::Result<()> {
    let former = match embedded::peek(data_dir) {
        Ok(Some(ledger)) if ledger.manifest().version > 0 => ledger,
        Ok(_) => return Ok(()),
        Err(error) => {
            warn!("any bans in the data directory are not in force: {error:#}");
            return Ok(());
        }
    };
    let stored = || redis.ledger().borrow().clone();
    let base = stored();
    if base.manifest().version == 0 {
        match redis.commit(&base, former.clone()).await {
            Ok(()) => info!(
                "copied the bans, block lists, rules and audit log of the data directory to Redis"
            ),
            Err(CommitError::Conflict) => redis.refresh_ledger().await,
            Err(CommitError::Unavailable) => {
                bail!("cannot copy the bans of the data directory to Redis")
            }
        }
    }
    if !matches!(join(&stored(), &former, Timestamp::default()), Ok(None)) {
        warn!(
            "the data directory has bans or rules that Redis lacks, and they are not in force; {HOW}"
        );
    }
    Ok(())
}
