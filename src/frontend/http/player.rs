//! Whoever reads a list, a stream or a page.

use crate::directory::{Asker, Query, Sought};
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

    /// The server that this player names, if it may ask for it now.
    pub(super) fn seek(&self, text: &str) -> Result<Sought, Refusal> {
        let sought = text.parse()?;
        if let Sought::Code(_) = sought {
            self.tracker.gate().admit_code(self.ip)?;
        }
        Ok(sought)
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
