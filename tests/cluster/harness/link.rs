use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A way to the API server that can be cut.
pub(crate) struct Link {
    pub(crate) address: String,
    /// Absent once it is cut.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Link {
    pub(crate) fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let shared = connections.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(open) = &mut *shared.lock().unwrap() else { return };
                let server =
                    TcpStream::connect(super::kube::SERVER.trim_start_matches("https://")).unwrap();
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().unwrap());
                    std::thread::spawn(move || copy(&mut from, &mut to));
                }
                open.extend([client, server]);
            }
        });
        Self { address, connections }
    }

    pub(crate) fn cut(&self) {
        for stream in self.connections.lock().unwrap().take().unwrap() {
            _ = stream.shutdown(Shutdown::Both);
        }
    }
}
