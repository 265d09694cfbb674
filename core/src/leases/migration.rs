//! Moves the leases from one store to the other.
//!
//! Both stores are first *closed*: their leader keys are replaced by one that no ebb can take over. An ebb
//! that was serving loses its fence, so its lease clock stands and its clients are told to try again. The records
//! are then copied, the old ones are deleted, and only then is the new store opened. If that is cut short at any
//! point, no ebb serves from half a store, and it can simply be run again.

use std::collections::BTreeMap;
use std::time::Duration;

use super::record::{self, Closed, Leader, Millis, Record};
use super::store::{Backend, Batch, LOAD_PAGE, WINDOW};
use crate::api::{self, Name, Outcome};
use crate::base::Env;
use crate::etcd::{Bytes, Reply, Request};
use crate::{LeaseConfig, Time};

/// A live leader rewrites its key once a second, so a few tries are enough to get in between.
const CLOSE_ATTEMPTS: usize = 20;

/// The IO of a migration. Each call blocks until it is over.
pub trait MigrationIo {
    /// Sends one request to etcd.
    fn etcd(&mut self, request: Request) -> Reply;
    /// Sends one request to the API server.
    fn kubernetes(&mut self, request: api::Request) -> Outcome;
    /// Waits at least this long.
    fn wait(&mut self, span: Duration);
}

/// Moves all leases between the stores that the two settings name, and returns how many of them are live.
/// No two runs may share a `seed`.
pub fn migrate_leases(
    io: &mut impl MigrationIo,
    from: &LeaseConfig,
    to: &LeaseConfig,
    seed: u64,
) -> Result<usize, String> {
    let mut env = Env::new(Time::ZERO, seed);
    let holder = Name::from(format!("migration-{seed:016x}"));
    let [mut source, mut target] = [from, to].map(|config| Side::new(config, &holder));
    source.read_leader(io, &mut env)?;
    target.read_leader(io, &mut env)?;
    let was_target_open = target.revision > 0 && !target.is_closed;
    if source.is_closed && !target.is_closed {
        return Err(format!("the leases have been moved out of {} already", source.backend.name()));
    }
    target.close(io, &mut env)?;
    source.close(io, &mut env)?;
    io.wait(WINDOW * 11 / 10);
    let (moving, present) = (source.load(io, &mut env)?, target.load(io, &mut env)?);
    let moved = match rebase(&source, &moving, &target, &present) {
        Ok(moved) => moved,
        Err(cause) => {
            source.open(io, &mut env)?;
            if was_target_open {
                target.open(io, &mut env)?;
            }
            return Err(format!("{cause}; nothing has been moved"));
        }
    };
    let live =
        moved.iter().filter(|(_, record)| matches!(record, Some(Record::Live { .. }))).count();
    target.write(io, &mut env, &moved)?;
    source.write(io, &mut env, &Vec::from_iter(moving.into_keys().map(|id| (id, None))))?;
    target.open(io, &mut env)?;
    Ok(live)
}

type Records = BTreeMap<String, Option<Record>>;

/// Puts the records on the target's lease clock. Where both stores have an id, the one that lasts longer stays.
fn rebase(
    source: &Side,
    moving: &Records,
    target: &Side,
    present: &Records,
) -> Result<Vec<(String, Option<Record>)>, String> {
    let [old_clock, clock] = [source, target].map(|side| Time::from(side.leader.clock_ms));
    let shift = |time: &mut Millis| *time = (clock + (Time::from(*time) - old_clock)).into();
    let lasts_until = |record: Option<Record>| match record {
        Some(Record::Live { ceiling_ms, .. }) => (true, Time::from(ceiling_ms)),
        _ => (false, Time::ZERO),
    };
    let mut moved = Vec::new();
    for (id, record) in moving {
        let mut record =
            record.ok_or(format!("the record of lease {id:?} is damaged or of a newer version"))?;
        match &mut record {
            Record::Live { is_bridged: true, .. } | Record::Ended { awaits_bridge: true, .. } => {
                return Err(format!(
                    "lease {id:?} belongs to a client of another system, which needs etcd"
                ));
            }
            // No label can name it, so its end releases nothing.
            Record::Ended { .. } if !target.backend.takes_id(id) => continue,
            _ if !target.backend.takes_id(id) => {
                return Err(format!("the id of lease {id:?} is not a label value"));
            }
            Record::Live { ceiling_ms, since, .. } => {
                shift(ceiling_ms);
                *since = None;
            }
            Record::Kept { ended_ms, until_ms } => {
                *ended_ms = clock.into();
                shift(until_ms);
            }
            Record::Ended { ended_ms, since, .. } => (*ended_ms, *since) = (clock.into(), None),
        }
        if lasts_until(present.get(id).copied().flatten()) <= lasts_until(Some(record)) {
            moved.push((id.clone(), Some(record)));
        }
    }
    let count = present.len() + moving.keys().filter(|id| !present.contains_key(*id)).count();
    let (store, most) = (target.backend.name(), target.backend.records_max());
    if count > most {
        return Err(format!(
            "there are {count} leases, live or ended within the hour, and {store} takes {most}"
        ));
    }
    Ok(moved)
}

/// One of the two stores.
struct Side {
    backend: Backend,
    prefix: String,
    holder: Name,
    leader: Leader,
    revision: i64,
    is_closed: bool,
}

impl Side {
    fn new(config: &LeaseConfig, holder: &Name) -> Self {
        let (backend, prefix) = (Backend::new(config), config.prefix.clone());
        Self {
            backend,
            prefix,
            holder: holder.clone(),
            leader: Leader::default(),
            revision: -1,
            is_closed: false,
        }
    }

    /// No key has the revision that this begins with, so the transaction only reads.
    fn read_leader(&mut self, io: &mut impl MigrationIo, env: &mut Env) -> Result<(), String> {
        self.try_to_close(io, env).map(drop)
    }

    fn close(&mut self, io: &mut impl MigrationIo, env: &mut Env) -> Result<(), String> {
        for _ in 0..CLOSE_ATTEMPTS {
            if self.try_to_close(io, env)? {
                return Ok(());
            }
        }
        Err(format!("the leader's record in {} changes too often", self.backend.name()))
    }

    /// If the leader key has changed, this takes in its new value and returns false.
    fn try_to_close(&mut self, io: &mut impl MigrationIo, env: &mut Env) -> Result<bool, String> {
        let Reply::Refused(entry) = self.transact(io, env, Vec::new(), self.closed())? else {
            return Ok(true);
        };
        self.revision = entry.as_ref().map_or(0, |entry| entry.revision);
        self.is_closed =
            entry.as_ref().is_some_and(|it| record::decode::<Closed>(&it.value).is_some());
        let leader =
            entry.map_or(Some(Leader::default()), |it| record::leader_even_if_closed(&it.value));
        self.leader = leader.ok_or(format!(
            "the leader's record in {} is damaged or of a newer version",
            self.backend.name()
        ))?;
        Ok(false)
    }

    fn open(&mut self, io: &mut impl MigrationIo, env: &mut Env) -> Result<(), String> {
        // The time of the move is no silence of the clients.
        let mut leader = Leader { holder: None, idle: false, ..self.leader.clone() };
        leader.direct.heard_ms = leader.clock_ms;
        self.commit(io, env, Vec::new(), record::encode(&leader))
    }

    fn load(&mut self, io: &mut impl MigrationIo, env: &mut Env) -> Result<Records, String> {
        let (mut cursor, mut records) = (record::all_leases(&self.prefix), Records::new());
        loop {
            let (start, end) = cursor.range();
            let Reply::Range { entries, more } =
                self.exchange(io, env, Request::Range { start, end, limit: LOAD_PAGE })?
            else {
                return Err(format!("{} has not listed the leases", self.backend.name()));
            };
            let id =
                |key| String::from_utf8_lossy(record::lease_id(&self.prefix, key)).into_owned();
            records
                .extend(entries.iter().map(|entry| (id(&entry.key), record::decode(&entry.value))));
            if !cursor.advance(&entries, more) {
                return Ok(records);
            }
        }
    }

    fn write(
        &mut self,
        io: &mut impl MigrationIo,
        env: &mut Env,
        records: &[(String, Option<Record>)],
    ) -> Result<(), String> {
        records.chunks(Batch::LEASES_MAX).try_for_each(|chunk| {
            let writes = chunk.iter().map(|(id, it)| {
                (record::lease_key(&self.prefix, id), it.as_ref().map(record::encode))
            });
            self.commit(io, env, writes.collect(), self.closed())
        })
    }

    fn closed(&self) -> Bytes {
        record::encode(&Closed {
            closed: Leader { holder: Some(self.holder.clone()), ..self.leader.clone() },
        })
    }

    fn commit(
        &mut self,
        io: &mut impl MigrationIo,
        env: &mut Env,
        writes: Vec<(Bytes, Option<Bytes>)>,
        leader: Bytes,
    ) -> Result<(), String> {
        match self.transact(io, env, writes, leader)? {
            Reply::Committed(_) => Ok(()),
            _ => Err(format!(
                "something else has written to {}, such as another migration",
                self.backend.name()
            )),
        }
    }

    fn transact(
        &mut self,
        io: &mut impl MigrationIo,
        env: &mut Env,
        mut writes: Vec<(Bytes, Option<Bytes>)>,
        leader: Bytes,
    ) -> Result<Reply, String> {
        let guard = Bytes::from(record::leader_key(&self.prefix));
        writes.push((guard.clone(), Some(leader)));
        let reply = self.exchange(
            io,
            env,
            Request::Transaction { guard, revision: self.revision, writes },
        )?;
        if let Reply::Committed(revision) = reply {
            self.revision = revision;
        }
        Ok(reply)
    }

    fn exchange(
        &mut self,
        io: &mut impl MigrationIo,
        env: &mut Env,
        request: Request,
    ) -> Result<Reply, String> {
        let reply = match self.backend.kubernetes() {
            None => Some(io.etcd(request)),
            Some(store) => {
                store.send(env, request);
                std::iter::from_fn(|| {
                    store.poll_request().map(|it| store.on_outcome(&io.kubernetes(it)))
                })
                .find_map(|done| Some(done?.1))
            }
        };
        match reply.unwrap_or(Reply::Unknown("there is no reply".into())) {
            Reply::Unknown(error) => Err(format!("cannot use {} ({error})", self.backend.name())),
            reply => Ok(reply),
        }
    }
}
