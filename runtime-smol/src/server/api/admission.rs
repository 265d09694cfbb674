//! Admits a request to the API once it has been read in full, if its kind of call has a connection to spare.

use std::rc::Rc;

use ebb_core::Input;
use http::StatusCode;

use super::reply::Refusal;
use crate::server::driver::Driver;
use crate::server::listener::{Busy, Purpose, Slot};

pub(super) fn claim(
    driver: &Rc<Driver>,
    slot: &Rc<Slot>,
    purpose: Purpose,
) -> Result<Busy, Refusal> {
    slot.try_begin(purpose).ok_or_else(|| {
        if purpose == Purpose::Lease {
            driver.handle(Input::Overloaded);
        }
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many calls are open")
    })
}
