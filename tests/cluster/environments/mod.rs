//! Rules, the waiting page, hours and groups, for existing workloads and for Functions.

mod groups;
mod hours;
mod requests;
