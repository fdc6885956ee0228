//! A loopback port that stays a test's own while no server listens on it.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// Its socket is bound but never listens, so connections are refused and no other test is given the number.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        // Builds of llama-server ask for one or the other.
        socket.set_reuseaddr(true).unwrap();
        socket.set_reuseport(true).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub fn listen(self) -> TcpListener {
        self.0.listen(128).unwrap()
    }
}
