//! Serves the status page, from the same lists as the rest of `/v1`.

use std::rc::Rc;

use ebb_core::api::{Name, ObjectName};
use ebb_core::{Answer, Call, Reason};
use http::StatusCode;
use serde_json::json;
use smol::future::yield_now;

use crate::server::api::reply::Reply;
use crate::server::driver::Driver;
use crate::status_page::{self, Page};

/// Other requests get their turn after each page of a list.
const PAGE_SIZE: usize = 100;
/// This is for each list. `ebb list` and `ebb lease list` have no such limit.
const ROWS_MAX: usize = 20_000;

/// Where the next page of a list begins. Leases have ids, and the rest have names.
#[derive(Clone, Default)]
struct Cursor {
    name: Option<ObjectName>,
    id: Option<Name>,
}

type List = fn(Cursor) -> Call;

const LISTS: [(&str, List); 4] = [
    ("functions", |it| Call::List { namespace: None, after: it.name, limit: PAGE_SIZE }),
    ("Services", |it| Call::ListServices { namespace: None, after: it.name, limit: PAGE_SIZE }),
    ("workers", |it| Call::ListWorkers { namespace: None, after: it.name, limit: PAGE_SIZE }),
    ("leases", |it| Call::Leases { after: it.id, limit: PAGE_SIZE }),
];

pub(super) async fn serve(driver: &Rc<Driver>) -> Reply {
    let mut page = Page::default();
    for (what, list) in LISTS {
        if let Err(why) = add_all(driver, list, &mut page).await {
            page.add_note(format!("Some {what} may be missing: {why}."));
        }
    }
    status_page::response(StatusCode::OK, page.finish().into())
}

async fn add_all(driver: &Rc<Driver>, list: List, page: &mut Page) -> Result<(), String> {
    let mut cursor = Cursor::default();
    for _ in 0..ROWS_MAX / PAGE_SIZE {
        match driver.call(list(cursor.clone())).await {
            Answer::Functions(functions) => {
                functions.items.iter().for_each(|it| page.add_workload(&json!(it)));
                cursor.name = functions.next;
            }
            Answer::Services { items, next } => {
                items.iter().for_each(|it| page.add_workload(&json!(it)));
                cursor.name = next;
            }
            Answer::Leases { items, next } => {
                items.iter().for_each(|it| page.add_lease(&json!(it)));
                cursor.id = next;
            }
            // The other two reasons say that this ebb does not serve such things.
            Answer::Failed(cause)
                if !matches!(cause.reason, Reason::BadCall | Reason::NotFound) =>
            {
                return Err(cause.message.to_string());
            }
            _ => return Ok(()),
        }
        if cursor.name.is_none() && cursor.id.is_none() {
            return Ok(());
        }
        yield_now().await;
    }
    Err(format!("the page shows only the first {ROWS_MAX}"))
}
