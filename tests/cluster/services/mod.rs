//! Deployments and StatefulSets behind labelled Services, and Functions that have a Service of their name.

mod by_name;
mod installed;
mod leaving;
mod refusals;
mod sleeping;
