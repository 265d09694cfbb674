use ebb_core::api::Kind;
use serde_json::json;

use super::Write::Patch;
use super::{Rig, failed};
use crate::model::fact::{Fact, Stage};

#[test]
fn a_failed_update_that_is_an_outage_is_reported() {
    let steps = [
        "{image: {name: broken, fails: imagePull}}",
        "{at: 100s, patch: {name: hello, merge: {spec: {podspec: {containers: [{image: broken, ports: [{containerPort: 80}]}]}}}}}",
    ];
    let mut rig = Rig::after(200, "", &steps);
    rig.observe(Fact::Stage(Stage::Probing)).is_asked_for_the_address();
    rig.answers(failed("ImagePullFailed")).breaks("F9", "its last revision could serve");
}

#[test]
fn a_sound_update_that_is_recorded_as_failed_is_reported() {
    let revisions = json!({"failure": {"reason": "CrashLoop"}}).to_string();
    let patch = json!({"metadata": {"annotations": {"ebb/revisions": revisions}}});
    Rig::after(40, "", &[])
        .lands(Patch(Kind::Deployment, patch))
        .breaks("F9", "recorded as failed");
}
