//! Reconciles the dirty functions at the end of a turn, sends the requests that they need, and takes in the outcomes.

use super::Functions;
use super::job::Job;
use super::workload::{Write, plan};
use crate::api::{Outcome, RequestId};
use crate::base::{Key, Timer};
use crate::context::Context;
use crate::kube::Priority;

impl Functions {
    pub(crate) fn reconcile_dirty(&mut self, cx: &mut Context) {
        while let Some(key) =
            self.workloads.pop_dirty().or_else(|| self.pod_tasks.poll_next_to_dial())
        {
            self.reconcile(cx, key);
        }
    }

    /// Sends what the budget allows, most urgent first.
    pub(crate) fn send_requests(&mut self, cx: &mut Context) {
        while let Some(priority) = self.next_priority() {
            match cx.kube.room_at(cx.env.now, priority) {
                None => return,
                Some(later) if later > cx.env.now => {
                    return cx.env.timers.set(Timer::Budget, Some(later));
                }
                Some(_) => {}
            }
            match self.queue.pop() {
                Some(Job::Reconcile(key)) => self.send_write(cx, key, priority),
                Some(Job::LookUp(function)) => self.callers.send_lookup(cx, function),
                Some(Job::ReadDirectly(key)) => {
                    self.direct_reads.send(cx, &self.workloads, &mut self.queue, key)
                }
                Some(Job::RemoveFinalizer(function)) => self.finalizers.send_removal(cx, function),
                Some(Job::DeleteDrainedPod { workload, name, uid }) => {
                    self.pod_tasks.delete_drained(cx, self.workloads.get(workload), name, uid);
                }
                Some(Job::ReadPodEvents) => self.pod_tasks.read_events(cx, &self.workloads),
                None => return,
            }
        }
    }

    pub(super) fn next_priority(&self) -> Option<Priority> {
        self.queue
            .next_priority()
            .filter(|&priority| !self.is_draining || priority <= Priority::Lookup)
    }

    fn reconcile(&mut self, cx: &mut Context, key: Key) {
        let Some(workload) = self.workloads.get_mut(key) else { return };
        let next_probe = workload.probe_early(cx);
        workload.reconcile(cx);
        self.callers.answer_if_decided(cx, workload);
        workload.observe_load(cx);
        self.gateway.send_waiting(cx, workload);
        let scaling_deadline = workload.settle_load(cx);
        self.coordination.reconcile(cx, key, workload);
        workload.tell_group(cx);
        self.direct_reads.reconcile(cx, &mut self.queue, key, workload);
        self.pod_tasks.reconcile(cx, &mut self.queue, key, workload);

        let plan = plan(workload, cx, &self.status);
        let priority = if cx.role.writes() { plan.step.map(|step| step.priority) } else { None };
        workload.backend.set_waiting_for_budget(cx.env.now, priority == Some(Priority::Wake));
        match priority {
            Some(priority) => self.queue.push(Job::Reconcile(key), priority),
            None => self.queue.remove(&Job::Reconcile(key)),
        }
        if workload.can_be_forgotten(cx.env.now) {
            return self.workloads.remove(&mut cx.env, key);
        }
        let deadlines = [plan.requeue_at, scaling_deadline, next_probe];
        cx.env.timers.set(Timer::Workload(key), deadlines.into_iter().flatten().min());
        if workload.resources.awaits_a_watch(cx)
            || workload.awaits_autoscalers(cx)
            || workload.directives.awaits_defaults()
            || self.status.is_testing_permission(&workload.name().namespace)
        {
            self.workloads.park(key);
        }
    }

    /// Sends the workload's next request, if that is still at least as urgent as when it was queued.
    fn send_write(&mut self, cx: &mut Context, key: Key, queued_at: Priority) {
        let Some(workload) = self.workloads.get_mut(key) else { return };
        if let Some(step) = plan(workload, cx, &self.status).step
            && step.priority <= queued_at
            && let Some((request, write)) = Write::begin(workload, cx, step, &mut self.status)
        {
            if let Some(decision) = step.scaling() {
                cx.concurrency.on_scale_sent(cx.env.now, workload.name(), decision);
            }
            self.writes.insert(cx.kube.send(&mut cx.env, request), (key, write));
        }
        self.reconcile(cx, key);
    }

    pub(super) fn on_outcome(&mut self, cx: &mut Context, id: RequestId, outcome: &Outcome) {
        let Self { workloads, queue, status, .. } = self;
        let Some((key, write)) = self.writes.remove(&id) else {
            self.callers.on_outcome(cx, workloads, queue, id, outcome);
            self.direct_reads.on_outcome(workloads, id, outcome);
            self.finalizers.on_outcome(cx, queue, id, outcome);
            return self.pod_tasks.on_outcome(cx, workloads, queue, id, outcome);
        };
        let workload = workloads.change(key);
        let namespace = workload.name().namespace.clone();
        let was_testing_permission = status.is_testing_permission(&namespace);
        for (name, uid) in write.finish(workload, cx, outcome, status) {
            // This must reach the API server before the ReplicaSet's own deletion does, because a
            // kubelet that has begun the drain hook does not cut it short.
            queue.push(Job::DeleteDrainedPod { workload: key, name, uid }, Priority::Lookup);
        }
        if was_testing_permission && !status.is_testing_permission(&namespace) {
            workloads.unpark(&mut cx.env);
        }
    }
}
