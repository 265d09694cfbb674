use super::{Job, Workload};
use crate::cluster::Sight;
use crate::context::Context;
use crate::{FunctionReport, Hold, Phase, Reason};

impl Workload {
    pub(in crate::functions) fn report(&self, cx: &Context) -> Option<FunctionReport> {
        let (identity, policy, now) = (self.identity.as_ref()?, self.policy(), cx.env.now);
        let fault = self.fault();
        let is_falling_back = self.failed_update().is_some();
        let has_sound_revision =
            is_falling_back && !(self.runs_previous() && self.health.lingering.is_some());
        let phase = match &fault {
            Some(fault) if matches!(fault.reason, Reason::InvalidSpec | Reason::Undecodable) => {
                Phase::Invalid
            }
            Some(fault) if fault.reason == Reason::NotListening && self.accepts_no_connection() => {
                Phase::Failing
            }
            _ if self.can_serve() => Phase::Serving,
            Some(_) if !has_sound_revision => Phase::Failing,
            _ if self.floor() > 0 => Phase::Waking,
            _ => Phase::Asleep,
        };
        let awake = self.activity.awake && self.deployment.is_some();
        let timed = self.holds().map(|(hold, until)| (hold, awake && until > now));
        let untimed = [
            (Hold::MinScale, policy.min_scale > 0),
            (Hold::Callers, self.waiting() > 0),
            (Hold::Requests, self.traffic.open > 0),
            (Hold::BrokenView, awake && self.sight(cx) < Sight::Live),
        ];
        let will_sleep = awake
            && policy.scales_down
            && self.waiting() + self.traffic.open == 0
            && self.replicas() > policy.min_scale;
        Some(FunctionReport {
            namespace: identity.function.namespace.clone(),
            name: identity.function.name.clone(),
            uid: identity.uid.clone(),
            address: self.address.clone(),
            phase,
            replicas: self.replicas(),
            ready_replicas: self.pods.iter().map(|pod| u32::from(pod.ready)).sum(),
            reason: fault.as_ref().map(|fault| fault.reason),
            message: fault.map(|fault| fault.message),
            lease: self.lease().map(Into::into),
            lease_standing: self
                .lease()
                .and(self.function.as_ref())
                .map(|function| function.standing),
            waiting_callers: self.waiting(),
            open_requests: self.traffic.open,
            exposed: self.is_exposed(),
            refusing_port: self.refusing_port(),
            generation: self.function.as_ref()?.generation,
            listening: self.is_listening(&cx.config),
            waiting_for: self.delay_so_far().map(|cause| cause.message),
            falling_back: is_falling_back,
            up_to_date: self.lanes[Job::Deployment].matches == Some(true)
                && !is_falling_back
                && self.deployment.as_ref().is_some_and(|it| !it.is_rolling()),
            autoscaler_problem: self
                .autoscaler
                .as_ref()
                .filter(|it| it.max_replicas > policy.min_scale.max(1))
                .and_then(|it| it.problem.clone()),
            sleeps_in_seconds: will_sleep.then(|| (self.idle_at() - now).as_secs()),
            held_by: untimed
                .into_iter()
                .chain(timed)
                .filter_map(|(hold, holds)| holds.then_some(hold))
                .collect(),
        })
    }
}
