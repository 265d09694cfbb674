use std::io::copy;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use tempfile::NamedTempFile;

use super::Site;

/// A way to the API server that can be cut.
pub(crate) struct Link {
    address: String,
    /// Absent once it is cut.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Link {
    pub(crate) fn open() -> Self {
        Self::for_the_first(usize::MAX)
    }

    /// Any connection after so many is accepted, and then gets no answer.
    pub(crate) fn for_the_first(count: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let connections = Arc::new(Mutex::new(Some(Vec::new())));
        let shared = connections.clone();
        std::thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                let Some(open) = &mut *shared.lock().unwrap() else { return };
                if number >= count {
                    open.push(client);
                    continue;
                }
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

    /// The site's kubeconfig, with this link as its server.
    pub(crate) fn kubeconfig(&self, site: &Site) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        let direct = std::fs::read_to_string(site.kubeconfig()).unwrap();
        std::fs::write(&file, direct.replace("127.0.0.1:6443", &self.address)).unwrap();
        file
    }

    pub(crate) fn cut(&self) {
        for stream in self.connections.lock().unwrap().take().unwrap() {
            _ = stream.shutdown(Shutdown::Both);
        }
    }
}
