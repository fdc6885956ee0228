//! TLS in front of a plain server, with a certificate from an authority of its own.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::Port;

/// A name that can never resolve, so only a test's own proxy can lead to it.
pub const REMOTE_HOST: &str = "engine.invalid";

/// It also takes a `CONNECT` before the handshake, and so is its own HTTPS proxy.
pub struct TlsFront {
    pub address: String,
    /// As PEM.
    pub authority: String,
    _server: JoinSet<()>,
}

impl TlsFront {
    /// `target` is a host and a port.
    pub fn before(target: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "A test's authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let (key, names) = (KeyPair::generate().unwrap(), ["127.0.0.1", REMOTE_HOST].map(String::from));
        let certificate = CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[allow(deprecated, reason = "the crate has only this provider")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key);
        let (acceptor, target) = (TlsAcceptor::from(Arc::new(config.unwrap())), target.to_owned());

        let port = Port::reserve();
        let (address, listener) = (port.address().to_string(), port.listen());
        let server = async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, acceptor.clone(), target.clone()));
            }
        };
        Self { address, authority: authority.pem(), _server: JoinSet::from_iter([server]) }
    }
}

async fn serve(socket: TcpStream, acceptor: TlsAcceptor, target: String) -> std::io::Result<()> {
    let mut socket = BufReader::new(socket);
    if socket.fill_buf().await?.starts_with(b"C") {
        while socket.read_line(&mut String::new()).await? > "\r\n".len() {}
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    let mut socket = acceptor.accept(socket).await?;
    tokio::io::copy_bidirectional(&mut socket, &mut TcpStream::connect(target).await?).await.map(drop)
}
