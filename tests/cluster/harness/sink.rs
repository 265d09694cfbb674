use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// Keeps the requests that it gets. It stands in for openYuanrong's frontend, or a collector of spans.
pub(crate) struct Sink {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    requests: Vec<Received>,
    refusal: Option<(u16, Vec<u8>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Received {
    pub(crate) line: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
    pub(crate) accepted: bool,
}

impl Sink {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = serve(&stream, &shared))
        });
        Self { url, state }
    }

    /// Sets the status and the body of its answers. With `None` it accepts each.
    pub(crate) fn refuse(&self, refusal: Option<(u16, Vec<u8>)>) {
        self.state.lock().unwrap().refusal = refusal;
    }

    pub(crate) fn requests(&self) -> Vec<Received> {
        self.state.lock().unwrap().requests.clone()
    }

    pub(crate) fn killed(&self) -> Vec<String> {
        let accepted = self.requests().into_iter().filter(|kill| kill.accepted);
        accepted.map(|kill| kill.headers["x-remote-client-id"].clone()).collect()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?;
    let header = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let mut state = state.lock().unwrap();
    let accepted = state.refusal.is_none();
    state.requests.push(Received { line, headers, body, accepted });
    let (status, body) = state.refusal.clone().unwrap_or((200, Vec::new()));
    let head = format!(
        "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), &body].concat()).ok()
}
