//! Carries out the store's requests on the cluster's API, which has no transaction across objects.
//!
//! The leader key is a `Lease` object, the *fence*, and all other keys are lines of one ConfigMap, the *table*.
//! Each is written only on condition of its resource version. Three rules make them act as one:
//!
//! 1. A process *claims* the table, by writing it, before it loads the leases. No write that an earlier
//!    leader has in flight can land after that.
//! 2. It claims a version of the table only if the fence was still its own after it had read that version.
//!    So a former leader cannot take the table back.
//! 3. A transaction writes the table first, and the fence second. It counts as committed only after both.
//!
//! A transaction can therefore be left half done, with the table written. Nobody has then been told of it,
//! as with one whose reply is lost, and the lease clock is behind the table, which makes no lease shorter.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};

use super::record::{self, Leader};
use crate::api::{Kind, Name, Object, ObjectName, Outcome, Refusal, RequestId, Verb, Version};
use crate::etcd::{Bytes, Entry, Reply, Request};
use crate::kube::precondition;
use crate::{api, base::Env};

/// On the fence, this has the value of the leader key.
pub(crate) const LEADER_ANNOTATION: &str = "ebb/leases";
/// With ids of 63 bytes and the longest records, these take nine tenths of a ConfigMap's MiB.
pub(in crate::leases) const RECORDS_MAX: usize = 4_000;
const FORMAT: &str = "1";

/// A key with no value is deleted.
type Write = (Bytes, Option<Bytes>);
type Records = BTreeMap<String, String>;

pub(in crate::leases) struct KubernetesStore {
    name: ObjectName,
    prefix: String,
    /// The holder that this process has last put in the fence.
    holder: Option<Name>,
    /// The table as this process has last written it. Its version is `None` while it does not exist.
    records: Records,
    version: Option<Version>,
    /// The mark of that write, by which it is known again if its reply is lost.
    mark: String,
    /// One request is carried out at a time.
    jobs: VecDeque<(RequestId, Request)>,
    step: Option<Step>,
    is_sent: bool,
}

enum Step {
    ReadTable,
    /// This version of the table is not of this process's making.
    CheckFence(Option<Version>),
    WriteTable,
    WriteFence,
    /// The fence is not at the revision that the transaction asks for.
    ReadFence,
}

impl KubernetesStore {
    pub(in crate::leases) fn new(name: ObjectName, prefix: String) -> Self {
        Self {
            name,
            prefix,
            holder: None,
            records: Records::new(),
            version: None,
            mark: String::new(),
            jobs: VecDeque::new(),
            step: None,
            is_sent: false,
        }
    }

    /// Takes a transaction, or a range that stands for the loading of all leases.
    pub(in crate::leases) fn send(&mut self, env: &mut Env, request: Request) -> RequestId {
        let id = env.next_request_id();
        self.jobs.push_back((id, request));
        id
    }

    /// The next request to the API server. Its outcome must go to [`Self::on_outcome`].
    pub(in crate::leases) fn poll_request(&mut self) -> Option<api::Request> {
        let (_, job) = self.jobs.front().filter(|_| !self.is_sent)?;
        let first_step = match job {
            Request::Transaction { writes, .. }
                if writes.len() > 1 && self.mark != self.next_mark() =>
            {
                Step::WriteTable
            }
            Request::Transaction { revision: 0.., .. } => Step::WriteFence,
            Request::Transaction { .. } => Step::ReadFence,
            _ => Step::ReadTable,
        };
        let get = Verb::Get { name: self.name.name.clone() };
        let (kind, verb) = match self.step.get_or_insert(first_step) {
            Step::ReadTable => (Kind::LeaseTable, get),
            Step::CheckFence(_) | Step::ReadFence => (Kind::LeaseFence, get),
            Step::WriteTable => (Kind::LeaseTable, self.table_write()),
            Step::WriteFence => (Kind::LeaseFence, self.fence_write()?),
        };
        self.is_sent = true;
        Some(api::Request::new(kind, Some(self.name.namespace.clone()), verb))
    }

    /// This returns the reply once the whole request is over.
    pub(in crate::leases) fn on_outcome(
        &mut self,
        outcome: &Outcome,
    ) -> Option<(RequestId, Reply)> {
        self.is_sent = false;
        let step = self.step.take()?;
        let reply = match outcome {
            Outcome::Applied(object) => self.advance(step, object.as_ref()),
            Outcome::Rejected(it)
                if matches!(it.refusal, Refusal::NotFound | Refusal::Conflict) =>
            {
                self.advance(step, None)
            }
            Outcome::Rejected(it) => Some(Reply::Unknown(it.message.clone())),
            Outcome::Unknown(error) => Some(Reply::Unknown(error.clone())),
        }?;
        Some((self.jobs.pop_front()?.0, reply))
    }

    /// Whether a watch shows that some process has taken the fence after this revision, and has not left it idle.
    pub(super) fn is_taken_after(&self, revision: i64, fence: &Object) -> bool {
        fence.name() == self.name
            && revision_of(fence) > revision
            && record::decode::<Leader>(&leader_of(fence)).is_none_or(|leader| !leader.idle)
    }

    /// `object` is `None` if a read has found nothing, or if a write's precondition has failed.
    fn advance(&mut self, step: Step, object: Option<&Object>) -> Option<Reply> {
        let version = object.map(|it| it.metadata.resource_version);
        let is_loading = self.transaction().is_none();
        self.step = Some(match (step, object) {
            (Step::WriteTable, Some(_)) => return self.on_table_written(version),
            (Step::WriteTable, None) => Step::ReadTable,
            (Step::ReadTable, Some(table)) if table.spec["data"]["mark"] == self.next_mark() => {
                return self.on_table_written(version);
            }
            // Otherwise a leader knows better than the table, which someone has edited or deleted.
            (Step::ReadTable, table) if is_loading => match table.map(read_table).transpose() {
                Ok(records) => {
                    self.records = records.unwrap_or_default();
                    Step::CheckFence(version)
                }
                Err(error) => {
                    return Some(Reply::Unknown(format!("ConfigMap {} {error}", self.name)));
                }
            },
            (Step::ReadTable, _) => Step::CheckFence(version),
            (Step::CheckFence(of_table), Some(fence))
                if self.holder.is_some() && holder_of(fence) == self.holder =>
            {
                self.version = of_table;
                Step::WriteTable
            }
            (Step::CheckFence(_), _) if is_loading => {
                return Some(Reply::Unknown("another ebb has taken over".into()));
            }
            (Step::WriteFence, Some(fence)) => return Some(Reply::Committed(revision_of(fence))),
            (Step::WriteFence, None) => Step::ReadFence,
            (Step::CheckFence(_) | Step::ReadFence, fence) => {
                return Some(Reply::Refused(fence.map(|it| self.leader_entry(it))));
            }
        });
        None
    }

    fn on_table_written(&mut self, version: Option<Version>) -> Option<Reply> {
        (self.records, self.mark, self.version) = (self.next_records(), self.next_mark(), version);
        if self.transaction().is_some() {
            self.step = Some(Step::WriteFence);
            return None;
        }
        let entry = |(id, value): (&String, &String)| {
            Entry::new(record::lease_key(&self.prefix, id), value.clone().into(), 0)
        };
        Some(Reply::Range { entries: self.records.iter().map(entry).collect(), more: false })
    }

    /// The revision that the present job asks for, and its writes. The last of those is the leader key's.
    fn transaction(&self) -> Option<(i64, &[Write])> {
        match self.jobs.front()? {
            (_, Request::Transaction { revision, writes, .. }) => Some((*revision, writes)),
            _ => None,
        }
    }

    /// A transaction that is sent again has the same mark, and any other write has another.
    fn next_mark(&self) -> String {
        let holder = self.holder.as_deref().unwrap_or_default();
        match (self.transaction(), self.jobs.front()) {
            (Some((revision, _)), _) => format!("{holder} after {revision}"),
            (None, job) => format!("{holder} claim {}", job.map_or(0, |(RequestId(id), _)| *id)),
        }
    }

    fn next_records(&self) -> Records {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut records = self.records.clone();
        for (key, value) in self
            .transaction()
            .and_then(|(_, writes)| writes.split_last())
            .map_or(&[][..], |it| it.1)
        {
            let id = text(record::lease_id(&self.prefix, key));
            match value {
                Some(Bytes(value)) => records.insert(id, text(value)),
                None => records.remove(&id),
            };
        }
        records
    }

    fn table_write(&self) -> Verb {
        let lines = String::from_iter(
            self.next_records().iter().map(|(id, value)| format!("{id} {value}\n")),
        );
        self.write(
            self.version,
            json!({"data": {"version": FORMAT, "mark": self.next_mark(), "leases": lines}}),
        )
    }

    fn fence_write(&mut self) -> Option<Verb> {
        let (revision, writes) = self.transaction()?;
        let leader = writes.last()?.1.as_ref()?;
        let holder = record::leader_even_if_closed(leader)?.holder;
        // The second annotation makes each write a change, even while the lease clock stands.
        let annotations = json!({LEADER_ANNOTATION: String::from_utf8_lossy(&leader.0), "ebb/fence": revision.to_string()});
        let labels = BTreeMap::from_iter(Kind::LeaseFence.selector());
        let body = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"holderIdentity": holder}});
        self.holder = holder;
        Some(self.write(revision.try_into().ok().filter(|&it| it > 0).map(Version), body))
    }

    fn write(&self, version: Option<Version>, mut body: Value) -> Verb {
        let name = self.name.name.clone();
        match version {
            Some(version) => {
                body["metadata"]["resourceVersion"] = json!(precondition(version).resource_version);
                Verb::Patch { name, subresource: None, patch: body }
            }
            None => {
                body["metadata"]["name"] = json!(name);
                Verb::Create { object: body }
            }
        }
    }

    fn leader_entry(&self, fence: &Object) -> Entry {
        Entry::new(record::leader_key(&self.prefix).into(), leader_of(fence), revision_of(fence))
    }
}

/// A line that is damaged is kept, as the record of a lease that cannot be read.
fn read_table(table: &Object) -> Result<Records, &'static str> {
    let data = &table.spec["data"];
    let lines = data["leases"].as_str().filter(|_| data["version"] == FORMAT);
    let lines = lines
        .ok_or("is not ebb's, or is of a newer version")?
        .lines()
        .filter(|line| !line.is_empty());
    let records = lines.map(|line| line.split_once(' ').unwrap_or((line, "")));
    Ok(records.map(|(id, value)| (id.to_owned(), value.to_owned())).collect())
}

fn leader_of(fence: &Object) -> Bytes {
    fence.metadata.annotations.get(LEADER_ANNOTATION).cloned().unwrap_or_default().into()
}

fn holder_of(fence: &Object) -> Option<Name> {
    record::leader_even_if_closed(&leader_of(fence))?.holder
}

fn revision_of(fence: &Object) -> i64 {
    fence.metadata.resource_version.0.try_into().unwrap_or(i64::MAX)
}
