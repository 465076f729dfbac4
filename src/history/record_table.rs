//! One game's server records and rank scores, read into memory for the length of one transaction.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};

use super::DAY;
use super::counts::{self, BLOCK_SIZE, PlayerCount};
use super::progress::Progress;
use super::sample::{Sample, SampledServer};
use super::server_record::ServerRecord;
use crate::database::{Connection, values};
use crate::directory::Ranking;
use crate::model::{Game, IdOrAddress, Timestamp};

/// The counts of one sample, for each block that has a server which is up.
pub(super) type BlockCounts = BTreeMap<u32, Vec<Option<PlayerCount>>>;

pub(super) struct RecordTable {
    game: Game,
    records: HashMap<IdOrAddress, ServerRecord>,
    /// For each block, the humans of each of its servers multiplied by the seconds, summed over the recent samples.
    human_seconds: BTreeMap<u32, Vec<u64>>,
    changed: HashSet<IdOrAddress>,
}

impl RecordTable {
    pub(super) fn load(connection: &mut dyn Connection, game: &Game) -> Result<Self> {
        let sql = "SELECT block, human_seconds FROM history_blocks WHERE game = $1";
        let blocks = connection.query(sql, values![game.as_str()], |row| {
            let (block, bytes): (u32, Vec<u8>) = (row.take()?, row.take()?);
            Ok((block, counts::unpack(&bytes).take(BLOCK_SIZE as usize).collect()))
        })?;
        let records = ServerRecord::all(connection, game)?.into_iter().map(|it| (it.key, it));
        Ok(Self {
            game: game.clone(),
            records: records.collect(),
            human_seconds: blocks.into_iter().collect(),
            changed: HashSet::new(),
        })
    }

    pub(super) fn save(&mut self, connection: &mut dyn Connection) -> Result<()> {
        let changed = self.changed.drain().filter_map(|key| self.records.get(&key));
        ServerRecord::save(connection, &self.game, changed)?;
        let row = |(&block, scores): (&u32, &Vec<u64>)| values![block, counts::pack(scores)];
        let rows = Vec::from_iter(self.human_seconds.iter().map(row));
        connection
            .execute_each("UPDATE history_blocks SET human_seconds = $2 WHERE block = $1", &rows)?;
        Ok(())
    }

    /// Returns the records of each block.
    pub(super) fn by_block(&self) -> BTreeMap<u32, Vec<&ServerRecord>> {
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        self.records
            .values()
            .for_each(|record| blocks.entry(record.block()).or_default().push(record));
        blocks
    }

    /// Returns true if a server that was up in the latest stored sample is not in `sample`.
    pub(super) fn is_any_missing_from(&self, sample: &Sample) -> bool {
        let is_up = |server: &&SampledServer| {
            self.records.get(&server.key).is_some_and(ServerRecord::is_up)
        };
        sample.servers.iter().filter(is_up).count()
            < self.records.values().filter(|it| it.is_up()).count()
    }

    /// Gives a record to each public server of `sample` that has none, as far as there is room, and returns the
    /// number that are left without one. `before` is the game's progress before this sample.
    ///
    /// In a full table, a new server takes the place of one that is down, and that has been up for less time in all
    /// than the new one has been listed. So short-lived servers never push out established ones.
    pub(super) fn admit(
        &mut self,
        connection: &mut dyn Connection,
        sample: &Sample,
        before: &Progress,
        max_servers: usize,
    ) -> Result<usize> {
        let public = sample.servers.iter().filter(|it| it.count.is_some());
        let mut new: Vec<_> = public.filter(|it| !self.records.contains_key(&it.key)).collect();
        if new.is_empty() {
            return Ok(0);
        }
        new.sort_unstable_by_key(|server| server.registered_at);
        let room = max_servers.saturating_sub(self.records.len()).min(new.len());
        let replaced = self.replaced_by(&new[room..], sample);
        self.delete(connection, &replaced)?;

        let mut free = self.free_numbers();
        let (admitted, refused) = new.split_at(room + replaced.len());
        for server in admitted {
            if free.is_empty() {
                free.extend(self.add_block(connection)?);
            }
            let number = free.pop_first().context("a new block has no numbers")?;
            self.insert(number, server, sample, before);
        }
        Ok(refused.len())
    }

    /// Returns the servers whose places the first few of `waiting` take. `waiting` has the oldest listing first.
    fn replaced_by(&self, waiting: &[&SampledServer], sample: &Sample) -> Vec<IdOrAddress> {
        if waiting.is_empty() {
            return Vec::new();
        }
        let listed: HashSet<_> = sample.servers.iter().map(|it| it.key).collect();
        let is_down = |record: &&ServerRecord| !record.is_up() && !listed.contains(&record.key);
        let mut down: Vec<_> = self.records.values().filter(is_down).collect();
        down.sort_unstable_by_key(|record| (record.up_seconds, record.last_seen));
        let pairs = down.into_iter().zip(waiting);
        let beaten = pairs.take_while(|(old, new)| {
            old.up_seconds < (sample.taken_at - new.registered_at).as_secs()
        });
        beaten.map(|(old, _)| old.key).collect()
    }

    fn free_numbers(&self) -> BTreeSet<u32> {
        let used: HashSet<_> = self.records.values().map(|record| record.number).collect();
        let all = self.human_seconds.keys().flat_map(|&block| numbers_of(block));
        all.filter(|number| !used.contains(number)).collect()
    }

    fn add_block(&mut self, connection: &mut dyn Connection) -> Result<std::ops::Range<u32>> {
        let sql = "SELECT COALESCE(MAX(block) + 1, 0) FROM history_blocks";
        let block = connection.query_one(sql, values![], |row| row.take())?.unwrap_or(0u32);
        let row = values![block, self.game.as_str(), Vec::new()];
        connection.execute("INSERT INTO history_blocks VALUES ($1, $2, $3)", row)?;
        self.human_seconds.insert(block, vec![0; BLOCK_SIZE as usize]);
        Ok(numbers_of(block))
    }

    fn insert(&mut self, number: u32, server: &SampledServer, sample: &Sample, before: &Progress) {
        let record = ServerRecord {
            number,
            key: server.key,
            address: server.address,
            name: String::new(),
            account: None,
            publisher: None,
            is_private: false,
            first_seen: server.first_seen,
            last_seen: None,
            first_sample: before.last_sample + 1,
            first_day: sample.at / DAY,
            up_since: before.total_seconds,
            up_seconds: 0,
        };
        *score_of(&mut self.human_seconds, &record) = 0;
        self.changed.insert(record.key);
        self.records.insert(record.key, record);
    }

    /// Brings the records and scores up to date with `sample`, and returns its counts. `before` is the game's
    /// progress before this sample.
    pub(super) fn apply(&mut self, sample: &Sample, before: &Progress) -> BlockCounts {
        let mut blocks = BlockCounts::new();
        for server in &sample.servers {
            let Some(record) = self.records.get_mut(&server.key) else { continue };
            let old = record.clone();
            record.is_private = server.count.is_none();
            if let Some(count) = server.count {
                describe(record, server);
                if record.last_seen.take().is_some() {
                    record.up_since = before.total_seconds;
                }
                *score_of(&mut self.human_seconds, record) += count.humans() * sample.seconds;
                let block =
                    blocks.entry(record.block()).or_insert_with(|| vec![None; BLOCK_SIZE as usize]);
                block[record.position()] = Some(count);
            }
            self.changed.extend((*record != old).then_some(record.key));
        }
        for record in self.records.values_mut().filter(|record| record.is_up()) {
            if blocks.get(&record.block()).is_none_or(|block| block[record.position()].is_none()) {
                record.last_seen = Some(before.last_taken_at);
                record.up_seconds += before.total_seconds.saturating_sub(record.up_since);
                self.changed.insert(record.key);
            }
        }
        blocks
    }

    /// Takes the counts of an old sample out of the scores.
    pub(super) fn subtract(&mut self, number: u64, seconds: u64, blocks: &BlockCounts) {
        for record in self.records.values().filter(|record| record.first_sample <= number) {
            if let Some(count) = blocks.get(&record.block()).and_then(|it| it[record.position()]) {
                let score = score_of(&mut self.human_seconds, record);
                *score = score.saturating_sub(count.humans() * seconds);
            }
        }
    }

    pub(super) fn delete_unseen_since(
        &mut self,
        connection: &mut dyn Connection,
        since: Timestamp,
    ) -> Result<()> {
        let old =
            self.records.values().filter(|record| record.last_seen.is_some_and(|at| at < since));
        self.delete(connection, &Vec::from_iter(old.map(|record| record.key)))
    }

    fn delete(&mut self, connection: &mut dyn Connection, keys: &[IdOrAddress]) -> Result<()> {
        let numbers = keys.iter().filter_map(|key| Some(self.records.remove(key)?.number));
        ServerRecord::delete(connection, &Vec::from_iter(numbers))
    }

    /// Ranks the servers for which `is_ranked` is true. All scores cover the same seconds, so their order is the
    /// order of the servers' mean humans.
    pub(super) fn ranking(&self, is_ranked: impl Fn(&ServerRecord) -> bool) -> Ranking {
        let scored = |record: &ServerRecord| {
            let score = self.human_seconds.get(&record.block())?[record.position()];
            (score > 0 && is_ranked(record)).then_some((record.key, score))
        };
        Ranking::of(self.records.values().filter_map(scored))
    }
}

fn numbers_of(block: u32) -> std::ops::Range<u32> {
    block * BLOCK_SIZE..(block + 1) * BLOCK_SIZE
}

fn score_of<'a>(blocks: &'a mut BTreeMap<u32, Vec<u64>>, record: &ServerRecord) -> &'a mut u64 {
    &mut blocks.entry(record.block()).or_insert_with(|| vec![0; BLOCK_SIZE as usize])
        [record.position()]
}

fn describe(record: &mut ServerRecord, server: &SampledServer) {
    record.address = server.address;
    record.name = server.name.to_string();
    record.account = server.account.clone();
    record.publisher = server.publisher.clone();
}
