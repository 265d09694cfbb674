//! Typed pieces that the bodies of many writes have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

use crate::api::Version;
use crate::base::Env;

/// The metadata that makes a patch fail unless the object is still at this version.
pub(crate) fn precondition(version: Version) -> ObjectMeta {
    ObjectMeta { resource_version: Some(version.0.to_string()), ..ObjectMeta::default() }
}

pub(crate) fn timestamp(env: &Env) -> Time {
    Time(env.wall_time())
}
