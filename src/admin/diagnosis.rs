//! The handler for `GET /diagnosis`, which tells `muster doctor` what only a front end can see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authorized::AuthorizedGlobalViewer;
use super::parameters::NoParameters;
use crate::model::Refusal;
use crate::net::http::typed::{Json, Query};
use crate::relay::RelayStatus;
use crate::tracker::RedisStatus;

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Diagnosis {
    pub store_up: bool,
    /// Each of Redis's primaries that answers. There are none with the embedded store.
    pub redis: Vec<RedisStatus>,
    /// Whether a setting needs the database, and why a write to it has just failed, if it has.
    pub uses_database: bool,
    pub database_problem: Option<String>,
    pub relays: Vec<RelayStatus>,
    /// Why the last order of a certificate failed.
    pub certificate_problem: Option<String>,
}

pub(super) async fn get(
    caller: AuthorizedGlobalViewer,
    _: Query<NoParameters>,
) -> Result<Json<Diagnosis>, Refusal> {
    let tracker = &caller.tracker;
    let database = tracker.database_in_use();
    let database_problem = match database {
        Some(database) => {
            database.probe().await.err().map(|error| format!("{}: {error:#}", database.url()))
        }
        None => None,
    };
    Ok(Json(Diagnosis {
        store_up: tracker.store_status().is_up,
        redis: tracker.redis_status().await,
        uses_database: database.is_some(),
        database_problem,
        relays: tracker.relays().status(),
        certificate_problem: tracker.certificate_problem(),
    }))
}
