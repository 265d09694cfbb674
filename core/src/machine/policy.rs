//! Joins the sources to what concerns them all: the defaults of namespaces, the wall clock, the rules for
//! requests, and the groups, whose members can belong to different sources.

use super::Core;
use crate::api::{Kind, ObjectName};
use crate::kube::{Event, Freshness, Priority};
use crate::savings::Savings;
use crate::{Call, Client, Input, SavingsReport, Time};

/// This much of a path, a method or a user agent is kept for `ebb why`.
const KEPT_BYTES_MAX: usize = 200;

impl Core {
    /// Compares the request in an input with the rules of its workload, and keeps the outcome in the input.
    ///
    /// [`Self::handle`] does this by itself. A runtime calls it only before it records the input, because a
    /// recording masks the path and the user agent.
    pub fn screen(&self, input: &mut Input) {
        let Self { cx, functions, services, .. } = self;
        let Input::Call { call, .. } = input else { return };
        let (client, screening) = match call {
            Call::ForwardFrom { function, client, .. } if client.screening.is_none() => {
                let screening = functions.screen(cx, function, client);
                (client, screening)
            }
            Call::Connect { port, client, .. } if client.screening.is_none() => {
                let screening = match services.named_way(*port) {
                    Some(way) => functions.screen(cx, way.workload(), client),
                    None => services.screen(cx, *port, client),
                };
                (client, screening)
            }
            _ => return,
        };
        client.screening = Some(screening);
        shorten(client);
    }

    /// What the sleeps of the next `limit` workloads have saved by `now`, in order of name, for a runtime's
    /// metrics. Only the leader counts, so a follower has none.
    pub fn savings(
        &self,
        now: Time,
        after: Option<&ObjectName>,
        limit: usize,
    ) -> Vec<(ObjectName, SavingsReport)> {
        let limit = if self.cx.role.writes() { limit } else { 0 };
        let report =
            |(name, savings): (&ObjectName, &Savings)| Some((name.clone(), savings.report(now)?));
        let of_functions = self.functions.savings_after(after.cloned()).filter_map(report);
        let of_services = self.services.savings_after(after.cloned()).filter_map(report);
        let mut page = Vec::from_iter(of_functions.take(limit).chain(of_services.take(limit)));
        page.sort_by(|(left, _), (right, _)| left.cmp(right));
        page.truncate(limit);
        page
    }

    pub(super) fn on_policy_event(&mut self, event: &Event) {
        let (name, object) = match event {
            Event::Changed(Kind::Namespace, object) => (&object.metadata.name, Some(object)),
            Event::Gone(Kind::Namespace, name) => (&name.name, None),
            Event::FreshnessChanged(namespace) => {
                return self.cx.groups.on_freshness_changed(namespace.as_ref());
            }
            Event::Finished(id, outcome) => {
                return self.cx.concurrency.on_outcome(&mut self.cx.env, *id, outcome);
            }
            Event::Unfiltered(Kind::HorizontalPodAutoscaler, name, object) => {
                for workload in self.cx.concurrency.autoscalers.observe(name, object.as_ref()) {
                    self.functions.reconsider_deployment(&workload);
                    self.services.reconsider(&workload);
                }
                return;
            }
            _ => return,
        };
        if self.cx.defaults.observe(name, object) {
            self.functions.reconsider_namespace(name);
            self.services.reconsider_namespace(name);
        }
    }

    pub(super) fn set_wall_clock(&mut self, unix_seconds: i64) {
        self.cx.env.set_wall_clock(unix_seconds);
        self.functions.on_clock_change(&mut self.cx.env);
        self.services.on_clock_change();
    }

    /// Reconciles what is dirty in either source, and sends the requests that follow.
    pub(super) fn work_on_workloads(&mut self) {
        loop {
            while let Some(workload) = self.cx.concurrency.poll_changed() {
                self.functions.reconsider(&workload);
                self.services.reconsider(&workload);
            }
            self.services.reconcile(&mut self.cx);
            self.functions.reconcile_dirty(&mut self.cx);
            if self.follow_namespaces() {
                self.deliver_events();
                continue;
            }
            if self.settle_groups() {
                continue;
            }
            // The sources share one API budget, and a wake of either goes before all else.
            self.services.send_requests(&mut self.cx, Priority::Lookup);
            self.functions.send_requests(&mut self.cx);
            self.services.send_requests(&mut self.cx, Priority::Report);
            if !self.settle_groups() {
                return;
            }
        }
    }

    /// This returns true if some workload may have become dirty.
    fn settle_groups(&mut self) -> bool {
        let Self { cx, functions, services, .. } = self;
        for group in cx.groups.take_dirty() {
            let namespace = &group.namespace;
            let of_defaults = match cx.defaults.are_known(&cx.kube, namespace) {
                true => Freshness::Current,
                false => Freshness::Unlisted,
            };
            let of_sources =
                functions.freshness(cx, namespace).min(services.freshness(cx, namespace));
            cx.groups.settle(&group, of_sources.min(of_defaults));
        }
        let mut has_news = false;
        while let Some(member) = cx.groups.poll_changed() {
            functions.reconsider(&member);
            services.reconsider(&member);
            has_news = true;
        }
        if let Some(used) = cx.groups.poll_origins_changed() {
            functions.on_origins_changed(cx, &used);
            services.on_origins_changed(cx, &used);
            has_news = true;
        }
        has_news
    }
}

fn shorten(client: &mut Client) {
    let Some(request) = &mut client.request else { return };
    for text in [&mut request.method, &mut request.path, &mut request.agent] {
        if text.len() > KEPT_BYTES_MAX {
            *text = text[..text.floor_char_boundary(KEPT_BYTES_MAX)].to_owned();
        }
    }
}
