//! Lets an owner add a server. The owner gets a code, puts it into the server's name, and has the tracker look.
//!
//! The caller chooses where that query goes. So it is limited for the caller and for the target, and the caller learns
//! only whether a server of the game answered and showed the code.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::address::WatchHost;
use super::poll::PollFailure;
use super::table::{read_target, target_values};
use super::{WatchTarget, Watched, WatchedServer};
use crate::checks::QUERY_TIMEOUT;
use crate::config::QueryProtocol;
use crate::database::{self, Connection, values};
use crate::gate::RateLimitKind;
use crate::model::{ErrorCode, Game, Ip, JoinCode, Refusal, StableId, Timestamp};

/// A code has the same characters as a join code, because people copy both by hand.
pub(crate) type SubmissionCode = JoinCode;

const CODE_LIFE: Duration = Duration::from_secs(86_400);
const MOST_PER_SUBNET: u64 = 200;
const MOST_IN_ALL: u64 = 100_000;
const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

impl Watched {
    /// Returns the code for a server. Nothing is sent to it, and its name is not looked up.
    pub(crate) async fn submit(
        &self,
        caller: Ip,
        game: Game,
        mut target: WatchTarget,
    ) -> Result<SubmissionCode, Refusal> {
        target.address = target.address.with_default_port(self.submission_protocol(&game)?);
        self.gate.admit(caller, RateLimitKind::Submissions)?;
        if matches!(target.address.host, WatchHost::Ip(ip) if !self.gate.policy().may_check(ip)) {
            return Err(Refusal::invalid(format_args!(
                "address: {} is not a public address; give the one that players type from the internet",
                target.address
            )));
        }
        let (subnet, now) = (caller.subnet().network().to_string(), self.mirror.clock.now());
        let store = self
            .database()?
            .write(move |connection| store(connection, &game, &target, &subnet, now));
        database::for_request(DATABASE_TIMEOUT, store).await?.ok_or_else(|| {
            let detail = "too many servers have been submitted today; try again tomorrow, or ask the \
                          tracker's admins to add it";
            Refusal::new(ErrorCode::QuotaExceeded, detail)
        })
    }

    /// Returns a code in its own form, and what was submitted under it.
    pub(crate) async fn submission(
        &self,
        game: &Game,
        code: &str,
    ) -> Result<(SubmissionCode, WatchTarget), Refusal> {
        self.submission_protocol(game)?;
        let unknown = || {
            Refusal::new(
                ErrorCode::NotFound,
                "this code is mistyped, or is more than a day old; submit the server again for a new one",
            )
        };
        let code: SubmissionCode = code.parse().map_err(|()| unknown())?;
        let values = values![code.to_string(), game.as_str(), self.mirror.clock.now() - CODE_LIFE];
        let sql = "SELECT address, query_port FROM submissions WHERE code = $1 AND game = $2 AND created_at >= $3";
        let find =
            self.database()?.read(move |connection| connection.query_one(sql, values, read_target));
        Ok((code, database::for_request(DATABASE_TIMEOUT, find).await?.ok_or_else(unknown)?))
    }

    /// Queries a submitted server once. If its name shows the code, it is listed and watched.
    pub(crate) async fn verify(
        &self,
        caller: Ip,
        game: Game,
        code: &str,
    ) -> Result<StableId, Refusal> {
        let protocol = self.submission_protocol(&game)?;
        self.gate.admit(caller, RateLimitKind::Submissions)?;
        let (code, target) = self.submission(&game, code).await?;
        let server = WatchedServer::new(game, target, true, self.mirror.clock.now());
        let (address, not_shown) = (&server.target.address, |detail: String| {
            Refusal::new(ErrorCode::CodeNotShown, detail)
        });

        // Another tenant of the same IP could otherwise replace this server's answers with its own.
        let known = self.stored(server.id).await?.map(|(known, _)| known.target);
        if known.as_ref().is_some_and(|known| *known != server.target) {
            return Err(Refusal::invalid(
                "this server is already on the list, with another query port; ask the tracker's admins to change that",
            ));
        }
        // One message covers a private address too, so that nobody can explore the tracker's own DNS.
        let id = self.locate(&server, protocol).await.map_err(|failure| match failure {
            PollFailure::Inconclusive(_) => not_shown(format!("the DNS gives no answer for {address}; try again in a minute")),
            _ => not_shown(format!("{address} does not lead to a public address; check its spelling, and its DNS records")),
        })?;
        self.gate.check_server(&id, None)?;
        self.gate.admit_submission_to(id.endpoint.ip)?;
        let give_up_at = Instant::now() + QUERY_TIMEOUT;
        let Ok(answer) = self.ask(&server, protocol, id.endpoint).await else {
            // Every failure takes equally long, so that the time does not tell a closed port from a silent one.
            sleep_until(give_up_at).await;
            return Err(not_shown(format!(
                "no server of this game answers at {address}; check that it is running, that its firewall lets the query \
                 in, and its query port"
            )));
        };
        if !answer.name_shows(&code.to_string()) {
            return Err(not_shown(format!(
                "the server answers, but its name does not show {code} yet; put the code into its name, \
                 restart it, and try again"
            )));
        }

        // It is listed first, so that a server which the quotas or the word rules refuse is not watched.
        let was_listed = !self.listings(&server).is_empty();
        self.displace_submitted(&server, &id).await;
        self.list(&server, id, &answer).await?;
        if known.is_some() {
            return Ok(server.id);
        }
        let added = self.add(vec![server.clone()]).await;
        if added.is_err() && !was_listed {
            self.unlist(self.listings(&server)).await;
        }
        added.map(|_| server.id)
    }

    /// Returns the game's protocol, or an error if owners may not add servers to it.
    pub(crate) fn submission_protocol(&self, game: &Game) -> Result<QueryProtocol, Refusal> {
        if !self.gate.policy().settings.games.get(game).is_some_and(|it| it.submissions) {
            let detail = format!(
                "this tracker takes no submissions for {game}; ask its admins to add the server"
            );
            return Err(Refusal::new(ErrorCode::NotFound, detail));
        }
        self.protocol(game)
    }
}

/// Stores a submission, and returns its code, or `None` if there is no room. A subnet that submits the same server
/// again gets the same code.
fn store(
    connection: &mut dyn Connection,
    game: &Game,
    target: &WatchTarget,
    subnet: &str,
    now: Timestamp,
) -> Result<Option<SubmissionCode>> {
    connection
        .execute("DELETE FROM submissions WHERE created_at < $1", values![now - CODE_LIFE])?;
    let sql = "SELECT code, game, address, query_port FROM submissions WHERE subnet = $1";
    let earlier = connection.query(sql, values![subnet], |row| {
        Ok((row.take::<String>()?, row.parse::<Game>()?, read_target(row)?))
    })?;
    if let Some((code, ..)) =
        earlier.iter().find(|(_, own_game, own_target)| own_game == game && own_target == target)
    {
        connection.execute(
            "UPDATE submissions SET created_at = $2 WHERE code = $1",
            values![code.as_str(), now],
        )?;
        return Ok(code.parse().ok());
    }
    let in_all = connection
        .query_one("SELECT COUNT(*) FROM submissions", values![], |row| row.take())?
        .unwrap_or(0u64);
    if earlier.len() as u64 >= MOST_PER_SUBNET || in_all >= MOST_IN_ALL {
        return Ok(None);
    }
    let code = SubmissionCode::generate();
    let row =
        [values![code.to_string(), game.as_str()], target_values(target), values![subnet, now]]
            .concat();
    connection
        .execute("INSERT INTO submissions VALUES ($1, $2, $3, $4, $5, $6)", row)
        .map(|_| Some(code))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::database::Database;
    use crate::database::conformance::{assert_survives_a_move, on_both_databases};
    use crate::watched::{WatchState, WatchStatus, table};

    on_both_databases!(codes_are_bounded_and_expire, only_abandoned_submissions_are_removed);

    fn target(number: u64) -> WatchTarget {
        WatchTarget {
            address: format!("s{number}.example").parse().unwrap(),
            query_port: 9.try_into().ok(),
        }
    }

    async fn codes_are_bounded_and_expire(database: Arc<Database>) {
        let work = |connection: &mut dyn Connection| {
            let mut submit = |number, subnet, day: u64| {
                store(
                    connection,
                    &Game::FIRST,
                    &target(number),
                    subnet,
                    Timestamp::from_seconds(day * 86_400),
                )
                .unwrap()
            };
            let codes =
                Vec::from_iter((0..=MOST_PER_SUBNET).map(|number| submit(number, "one", 1)));
            assert_eq!(codes.iter().position(Option::is_none), Some(MOST_PER_SUBNET as usize));
            assert_eq!(submit(0, "one", 1), codes[0]);
            for code in [submit(0, "other", 1), submit(0, "one", 3)] {
                assert!(code.is_some() && code != codes[0]);
            }
            Ok(())
        };
        database.write(work).await.unwrap();
    }

    async fn only_abandoned_submissions_are_removed(database: Arc<Database>) {
        let work = |connection: &mut dyn Connection| {
            let at = Timestamp::from_seconds;
            let server = |number, is_submitted| {
                WatchedServer::new(Game::FIRST, target(number), is_submitted, at(1))
            };
            let servers = [server(0, true), server(1, true), server(2, true), server(3, false)];
            assert_eq!(table::add(connection, &servers)?, Some(4));
            // An admin adopts the second, and an owner cannot take the last from the admins.
            assert_eq!(table::add(connection, &[server(1, false), server(3, true)])?, Some(0));
            let status =
                |state, since| WatchStatus { state, problem: Some("why".into()), since: at(since) };
            for since in [10, 30] {
                table::save_statuses(
                    connection,
                    &servers.clone().map(|it| (it.id, status(WatchState::Down, since))),
                )?;
            }
            table::save_statuses(connection, &[(servers[2].id, status(WatchState::Up, 10))])?;
            let version = table::version(connection)?;
            table::remove_abandoned(connection, at(20))?;
            assert_eq!(
                (table::find(connection, servers[0].id)?, table::all(connection)?.len()),
                (None, 3)
            );
            assert_ne!(table::version(connection)?, version);
            Ok(())
        };
        database.write(work).await.unwrap();
        assert_survives_a_move(&database).await;
    }
}
