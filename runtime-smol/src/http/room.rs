//! Gives a request that has arrived whole its share of the API's connections.

use std::rc::Rc;

use ebb_core::Input;
use http::StatusCode;

use super::reply::Refusal;
use crate::driver::Driver;
use crate::listener::{Busy, Purpose, Slot};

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
