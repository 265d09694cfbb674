//! F9: an update that fails takes down nothing that served, and one that serves is kept.

use std::time::Duration;

use ebb_core::Answer;
use ebb_core::api::{Kind, Object};

use super::case::{ClusterState, Policy};
use super::{History, Moment, OpenCall, Verdict, require};
use crate::model::Model;
use crate::model::fact::{Actor, Change, Stage, record, same_template};

const REVISIONS: &str = "ebb/revisions";
/// ebb must know that a revision serves once its pods have listened for this long.
const PROVEN_AFTER: Duration = Duration::from_secs(25);

pub(super) fn a_failed_update_is_no_outage(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Answered(by, Some(&OpenCall { case: Some(index), .. }), Answer::Failed(cause)) =
        moment
    else {
        return Ok(());
    };
    let case = &history.cases.all[index];
    let deployment = model.api.get(Kind::Deployment, &case.workload);
    let (Some(Stage::Probing), Some(Policy { start_timeout, .. }), Some(proven), Some(deployment)) =
        (history.stage, by.told(case).policy, &case.truth.proven, deployment)
    else {
        return Ok(());
    };
    // The caller waits for the update to fail, and then for the earlier revision to start.
    let fails_in_time = model.prospect(deployment).is_err_and(|failure| !failure.may_pass())
        && model.pod_start * 2 < start_timeout / 2;
    let could_serve = model.prospect(proven).is_ok_and(|start| start < start_timeout / 2);
    require(!(fails_in_time && could_serve), || {
        format!("a caller of {case} got {cause}, though its last revision could serve")
    })
}

pub(super) fn an_update_that_serves_is_kept(
    history: &History,
    model: &Model,
    moment: &Moment<'_>,
) -> Verdict {
    let &Moment::Landed(Some(by), change, Some(case)) = moment else { return Ok(()) };
    let (Kind::Deployment, Some(before), Some(after)) =
        (change.kind, &change.before, &change.after)
    else {
        return Ok(());
    };
    let serves = || {
        let is_proven = case.truth.proven.as_ref().is_some_and(|it| same_template(it, before));
        is_proven && case.truth.settled && history.faults_end_at(model, by, Some(case)) < model.now
    };
    require(!(has_failed_update(after) && !has_failed_update(before) && serves()), || {
        format!("an update of {case} that serves was recorded as failed")
    })
}

pub(super) fn has_failed_update(deployment: &Object) -> bool {
    record(deployment, REVISIONS)["failure"].is_object()
}

/// Whether ebb has put back an earlier template, because the Function as it is now has failed.
pub(super) fn runs_earlier_revision(deployment: &Object, function: &Object) -> bool {
    let revisions = record(deployment, REVISIONS);
    revisions["failure"]["generation"] == function.metadata.generation
        && revisions["previous"]["template"] == deployment.spec["template"]
}

impl History {
    pub(super) fn note_proven_revisions(&mut self, model: &Model) {
        for index in 0..self.cases.all.len() {
            let case = &self.cases.all[index];
            if case.truth.proven.is_some() || !case.truth.settled || case.truth.has_foreign_template
            {
                continue;
            }
            let Some(leader) = self.leader() else { continue };
            let Some(listens_at) =
                model.endpoints(&case.workload).filter_map(|pod| pod.listens_at).max()
            else {
                continue;
            };
            let since = listens_at.max(case.truth.changed_at).max(self.faults_end_at(
                model,
                leader,
                Some(case),
            ));
            if model.now - since >= PROVEN_AFTER && leader.told(case).policy.is_some() {
                self.cases.all[index].truth.proven =
                    model.api.get(Kind::Deployment, &case.workload).cloned();
            }
        }
    }
}

impl ClusterState {
    /// A revision stops being the one to fall back on when another has a ready pod, when it has
    /// failed itself, or when someone else has written the Deployment's template.
    pub(super) fn follow_proven(&mut self, change: &Change, by: Actor) {
        if change.rolls() {
            self.has_foreign_template = by == Actor::User;
        }
        let Some(proven) = &self.proven else { return };
        let is_over = match (change.kind, &change.after) {
            (Kind::Function, _) if self.ours_since.is_none() => true,
            (Kind::Deployment, None) => true,
            (Kind::Deployment, Some(_)) if by == Actor::User => change.scaling().is_none(),
            (Kind::Deployment, Some(after)) => {
                let count = |key: &str| after.status[key].as_u64().unwrap_or(0);
                let has_rolled_out = count("observedGeneration") >= after.metadata.generation
                    && count("updatedReplicas") == count("replicas")
                    && count("readyReplicas") > 0;
                has_rolled_out && !same_template(proven, after)
            }
            _ => false,
        };
        self.proven.take_if(|_| is_over);
    }
}
