//! Which namespaces ebb serves.

mod installed;
mod named;
mod selected;
