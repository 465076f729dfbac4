//! Whoever reads a list, a stream or a page.

use crate::directory::{Asker, Query};
use crate::model::{Game, Host, Ip, Refusal};
use crate::tracker::Tracker;

pub(super) struct Player<'a> {
    pub tracker: &'a Tracker,
    pub ip: Ip,
}

impl Player<'_> {
    /// What this player means by the parameters of a URL.
    pub(super) fn query(&self, game: Game, parameters: Option<&str>) -> Result<Query, Refusal> {
        let query = Query::new(game).with_parameters(parameters.unwrap_or_default())?;
        Ok(query.asked_from(|| self.tracker.directory().place(self.ip)))
    }
}

impl Asker for Player<'_> {
    fn host(&self) -> Option<Host> {
        Some(self.ip.host())
    }

    fn pay(&self, requests: u32) -> Result<(), Refusal> {
        self.tracker.gate().charge_for_list(self.ip, requests)
    }
}
