//! Keeps long work off the one thread that serves streams.
//!
//! Work starts on that thread, because handing an ordinary request to another takes longer than all that is done to
//! it. Once it finds that it will be long it calls [`go`], and each later step of it, from one `await` to the next,
//! runs on a blocking thread. Its sockets and timers, and any task that it starts with `tokio::spawn`, stay behind.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::{Stream, StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::task::{JoinHandle, spawn_blocking};

/// Work on a body of up to this many bytes is short, if most of it has been seen before.
const LARGE: usize = 1 << 20;
/// Text that is new is read line by line.
const MUCH_NEW: usize = 64 << 10;

/// Steps that may run at once. Each can hold several copies of a large body.
static STEPS: Semaphore = Semaphore::const_new(4);

thread_local! {
    static IS_ASIDE: Cell<bool> = const { Cell::new(false) };
    static WANTS_TO_GO: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` here until it calls [`go`].
pub async fn movable<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let mut work = Box::pin(work);
    let here = poll_fn(|context| {
        let outer = WANTS_TO_GO.replace(false);
        match (work.as_mut().poll(context), WANTS_TO_GO.replace(outer)) {
            (Poll::Pending, true) => Poll::Ready(None),
            (poll, _) => poll.map(Some),
        }
    });
    match here.await {
        Some(done) => done,
        None => finish(Moved(Some(work))).await,
    }
}

/// Moves the rest of the surrounding [`movable`] work aside.
pub async fn go() {
    if !is_aside() {
        WANTS_TO_GO.set(true);
        tokio::task::yield_now().await;
    }
}

/// For work on a text of `size` bytes, of which `new` are known not to have been seen before.
pub async fn go_if_large(size: usize, new: usize) {
    if size > LARGE || new > MUCH_NEW {
        go().await;
    }
}

pub fn is_aside() -> bool {
    IS_ASIDE.get()
}

/// Runs all of `work` aside.
pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    finish(Moved(Some(Box::pin(work)))).await
}

/// A task that runs aside if its maker does.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    if is_aside() { tokio::spawn(run(work)) } else { tokio::spawn(work) }
}

/// Makes each item aside.
pub fn stream<T: Send + 'static>(
    items: impl Stream<Item = T> + Send + Unpin + 'static,
) -> impl Stream<Item = T> + Send {
    stream::unfold(items, |mut items| run(async move { Some((items.next().await?, items)) }))
}

async fn finish<T: Send + 'static>(mut work: Moved<T>) -> T {
    let alarm = Arc::new(Alarm::default());
    loop {
        let (permit, waker) = (STEPS.acquire().await, Waker::from(alarm.clone()));
        let step = spawn_blocking(move || {
            let _permit = permit;
            (work.step(&waker), work)
        });
        work = match step.await {
            Ok((Poll::Ready(done), _)) => return done,
            Ok((Poll::Pending, work)) => work,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            // The runtime is shutting down.
            Err(_) => pending().await,
        };
        alarm.0.notified().await;
    }
}

/// `None` once it has ended. Unfinished, it is dropped aside too, as a request that is given up is still recorded.
struct Moved<T: 'static>(Option<Pin<Box<dyn Future<Output = T> + Send>>>);

impl<T> Moved<T> {
    fn step(&mut self, waker: &Waker) -> Poll<T> {
        let Some(mut work) = self.0.take() else { return Poll::Pending };
        // A blocking thread polls nothing else, so this is never taken back.
        IS_ASIDE.set(true);
        let poll = work.as_mut().poll(&mut Context::from_waker(waker));
        self.0 = poll.is_pending().then_some(work);
        poll
    }
}

impl<T> Drop for Moved<T> {
    fn drop(&mut self) {
        if let Some((work, runtime)) = self.0.take().and_then(|work| Some((work, Handle::try_current().ok()?))) {
            runtime.spawn_blocking(move || drop(work));
        }
    }
}

/// Keeps a wake-up that comes while a step is still running.
#[derive(Default)]
struct Alarm(Notify);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread::{self, ThreadId};
    use std::time::Duration;

    use tokio::sync::oneshot;

    use super::*;

    fn here() -> ThreadId {
        thread::current().id()
    }

    #[tokio::test]
    async fn only_large_work_leaves_the_thread_and_it_stays_away() {
        for (size, new, leaves) in [(LARGE, MUCH_NEW, false), (LARGE + 1, 0, true), (0, MUCH_NEW + 1, true)] {
            let threads = movable(async move {
                let before = here();
                go_if_large(size, new).await;
                let after = here();
                tokio::time::sleep(Duration::from_millis(1)).await;
                [before, after, here(), spawn(async { here() }).await.unwrap()]
            });
            assert_eq!(threads.await.map(|thread| thread != here()), [false, leaves, leaves, leaves]);
        }
    }

    #[tokio::test]
    async fn others_are_served_while_a_step_blocks() {
        let ((begin, begun), (release, released)) = (oneshot::channel(), mpsc::channel());
        let long = tokio::spawn(movable(async move {
            go().await;
            begin.send(()).unwrap();
            released.recv_timeout(Duration::from_secs(60))
        }));
        begun.await.unwrap();
        assert_eq!(run(async { 7 }).await, 7);
        release.send(()).unwrap();
        long.await.unwrap().unwrap();
    }

    #[tokio::test]
    async fn a_stream_is_made_aside_and_dropped_there_if_it_is_given_up() {
        struct Witness(Option<oneshot::Sender<ThreadId>>);

        impl Drop for Witness {
            fn drop(&mut self) {
                self.0.take().unwrap().send(here()).unwrap();
            }
        }

        let (witness, dropped_on) = oneshot::channel();
        let witness = Witness(Some(witness));
        let items = stream::iter([(); 2]).map(|()| here()).chain(stream::pending()).inspect(move |_| _ = &witness);
        let mut items = Box::pin(stream(items));
        for _ in 0..2 {
            assert_ne!(items.next().await.unwrap(), here());
        }
        assert!(futures_util::FutureExt::now_or_never(items.next()).is_none());
        drop(items);
        assert_ne!(dropped_on.await.unwrap(), here());
    }
}
