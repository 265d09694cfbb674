//! Reports each change of a Service's or a workload's fault once, in the log and as an Event.

use super::writes::Writes;
use crate::api::ObjectName;
use crate::base::Env;
use crate::kube::{EventBody, Subject};
use crate::{Cause, Notice};

#[derive(Default)]
pub(super) struct Fault {
    pub(super) cause: Option<Cause>,
    /// The object was there when this process began to lead, so an earlier leader has written the Event.
    pub(super) is_inherited: bool,
}

impl Fault {
    /// `name` is what the log calls the subject.
    pub(super) fn update(
        &mut self,
        env: &mut Env,
        writes: &mut Writes,
        (name, subject): (&ObjectName, Subject<'_>),
        cause: Option<Cause>,
    ) {
        let is_inherited = std::mem::take(&mut self.is_inherited);
        let reason_before = self.cause.as_ref().map(|before| before.reason);
        if cause == self.cause {
            return;
        }
        match &cause {
            None => env.report(Notice::Recovered { function: name.clone() }),
            Some(cause) => {
                env.report(Notice::Faulted { function: name.clone(), cause: cause.clone() });
                if !is_inherited && reason_before != Some(cause.reason) {
                    writes.queue_event(
                        env,
                        subject,
                        EventBody::warning(&format!("{:?}", cause.reason), &cause.message),
                    );
                }
            }
        }
        self.cause = cause;
    }
}
