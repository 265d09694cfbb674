//! Starts and stops the sources' watches as namespaces join and leave.

use super::Core;
use super::shutdown::Stage;
use crate::api::Name;
use crate::namespaces::Scope;
use crate::sources::fission;

impl Core {
    /// This returns true if there are events to deliver.
    pub(super) fn follow_namespaces(&mut self) -> bool {
        while let Some(namespace) = self.services.poll_namespace_to_survey() {
            self.cx.namespaces.reconsider(namespace);
        }
        while let Some(namespace) = self.cx.namespaces.poll_dirty(&self.cx.kube) {
            let survey = self.services.survey(&self.cx, &namespace);
            let cx = &mut self.cx;
            let (before, after) =
                cx.namespaces.reconcile(&mut cx.env, &cx.kube, &cx.config, &namespace, survey);
            let may_write =
                cx.role.writes() && matches!(self.stage, Stage::Starting | Stage::Serving);
            let leads_since = may_write.then_some(self.role_since);
            cx.namespaces.update_claim(&mut cx.env, &mut cx.kube, &namespace, survey, leads_since);
            if before != after {
                self.change_scope(&namespace, before, after);
            }
        }
        let cx = &mut self.cx;
        if cx.namespaces.finish_round(&mut cx.env, &cx.kube, &cx.config) {
            cx.kube.announce_freshness(None);
        }
        cx.kube.has_events()
    }

    fn change_scope(&mut self, namespace: &Name, before: Scope, after: Scope) {
        let Self { cx, functions, services, holdings, .. } = self;
        if after.is_member && !before.is_member {
            cx.kube.await_rights(cx.env.now, namespace);
        }
        match (before.watches_functions, after.watches_functions) {
            (false, true) => fission::watch(cx, namespace),
            (true, false) => functions.let_go(cx, namespace),
            _ => {}
        }
        if after.is_member != before.is_member {
            holdings.on_membership(cx, namespace, after.is_member);
        }
        services.on_scope_change(cx, namespace, before, after);
        if after == Scope::default() {
            cx.kube.forget_rights(&mut cx.env, namespace);
        }
        cx.kube.announce_freshness(Some(namespace.clone()));
    }
}
