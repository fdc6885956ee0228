//! Accepts connections, and gives up on a client that stops sending its headers or stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Refusal, error, foreign};

/// A closing connection is read until it has been silent for this long.
const LINGER: Duration = Duration::from_secs(2);
/// A body is copied out of this piece by piece, so a larger one would only take memory.
const BUFFER: usize = 128 << 10;

/// Serves until `stop`, and then until the requests in flight have ended.
pub async fn serve(mut listener: TcpListener, router: Router, patience: Duration, stop: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        _ = stream.set_nodelay(true);
        connections.spawn(converse(Socket { stream, patience, stall: None }, router.clone(), stop.clone()));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn converse(socket: Socket, router: Router, stop: CancellationToken) {
    let patience = socket.patience;
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router));
    let ended = tokio::select! {
        ended = &mut connection => ended,
        () = stop.cancelled() => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    // This drops any reply in progress, and so hangs up on the engine.
    let (mut socket, unread) = {
        let parts = connection.into_parts();
        (parts.io.into_inner(), parts.read_buf)
    };
    match ended {
        Err(error) if error.is_timeout() && !unread.is_empty() => {
            _ = socket.write_all(&late_headers(&unread, patience).await).await;
        }
        Err(error) if !error.is_parse() => return,
        _ => {}
    }
    stop.run_until_cancelled(timeout(patience, linger(socket.stream))).await;
}

/// The response to a request of which only `start` has come.
async fn late_headers(start: &[u8], patience: Duration) -> Vec<u8> {
    let path = start.split(|byte| *byte == b' ').nth(1).map(String::from_utf8_lossy).unwrap_or_default();
    let refusal = axum::response::IntoResponse::into_response(Refusal::TooSlow("headers", patience));
    let (parts, body) = error::read(foreign::in_shape_for(path.contains("/v1/messages"), refusal).await).await;
    let (status, length) = (parts.status, body.len());
    let head = format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n"
    );
    [head.as_bytes(), &body].concat()
}

/// Closing a socket that is still being sent to resets it, and its client would never read why it was refused.
async fn linger(mut stream: TcpStream) {
    _ = stream.shutdown().await;
    let mut scrap = vec![0; 16 << 10];
    while let Ok(Ok(1..)) = timeout(LINGER, stream.read(&mut scrap)).await {}
}

/// Writing fails once the client has taken nothing for `patience`.
struct Socket {
    stream: TcpStream,
    patience: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, into)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let written @ Poll::Ready(_) = Pin::new(&mut self.stream).poll_write_vectored(cx, slices) {
            self.stall = None;
            return written;
        }
        let patience = self.patience;
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        tracing::warn!("hung up on a client that had stopped reading (server.client_timeout)");
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
