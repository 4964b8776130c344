//! The ranks as a ring. The first leads, and its requests pass through all others in order.
//!
//! The leader need not wait for a request, so it runs ahead until a queue is full. A request that has an answer returns
//! to it from the last rank.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering::Relaxed},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Cluster,
    link::{Link, QUEUE},
};
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
struct Envelope<R> {
    request: R,
    /// Whether the last rank sends it on to the leader.
    returns: bool,
    /// Why a rank has failed on it. Later ranks then leave it alone.
    failure: Option<Failure>,
}

#[derive(Serialize, Deserialize)]
enum Failure {
    Diverged { step: u64, symptom: String, advice: String },
    Other(String),
}

impl Failure {
    fn new(error: Error, rank: usize) -> Self {
        match error {
            Error::Diverged { step, symptom, advice } => Self::Diverged { step, symptom, advice },
            other => Self::Other(format!("on rank {rank}, {other}")),
        }
    }

    fn into_error(self) -> Error {
        match self {
            Self::Diverged { step, symptom, advice } => Error::Diverged { step, symptom, advice },
            Self::Other(cause) => Error::other(cause),
        }
    }
}

fn send<R: Serialize>(link: &Link, envelope: &Envelope<R>) {
    let bytes = rmp_serde::to_vec(envelope).expect("a request is plain data");
    link.count(&bytes);
    link.transport.send(bytes);
}

/// The next request, or `None` once the leader has dismissed the ranks.
fn receive<R: DeserializeOwned>(link: &Link) -> Option<Envelope<R>> {
    let bytes = Some(link.transport.receive()).filter(|bytes| !bytes.is_empty())?;
    Some(rmp_serde::from_slice(&bytes).expect("all ranks run the same program"))
}

/// The first rank's end of the ring. The other ranks serve until it is dropped, or the cluster finishes.
pub(crate) struct Leader {
    link: Option<Arc<Link>>,
    /// Held while answers are awaited, so that no thread gets another's.
    asking: Mutex<()>,
}

impl Cluster {
    /// Returns the leader on the first rank. Any other rank lets `handle` work on each of the leader's requests and
    /// change it for the next rank, and returns `None` at the end.
    pub(crate) fn lead_or_serve<R: Serialize + DeserializeOwned>(
        &self,
        handle: &mut dyn FnMut(&mut R) -> Result<()>,
    ) -> Result<Option<Leader>> {
        match &self.link {
            Some(link) if link.rank > 0 => {
                serve(link, handle);
                Ok(None)
            }
            link => {
                self.check_not_leading()?;
                link.iter().for_each(|link| link.is_leading.store(true, Relaxed));
                Ok(Some(Leader { link: link.clone(), asking: Mutex::new(()) }))
            }
        }
    }
}

fn serve<R: Serialize + DeserializeOwned>(link: &Link, handle: &mut dyn FnMut(&mut R) -> Result<()>) {
    let is_last = link.rank + 1 == link.size;
    // The first failure that the leader has not heard of.
    let mut unreported = None;
    while let Some(mut envelope) = receive::<R>(link) {
        if envelope.failure.is_none() {
            envelope.failure = handle(&mut envelope.request).err().map(|error| Failure::new(error, link.rank));
        }
        if is_last {
            unreported = unreported.or(envelope.failure.take());
            if !envelope.returns {
                continue;
            }
            envelope.failure = unreported.take();
        }
        send(link, &envelope);
    }
    if is_last { link.transport.flush() } else { link.pass_on_dismissal() }
}

impl Leader {
    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.link.as_ref().map_or(1, |link| link.size)
    }

    /// Sends a request that has no answer. If a rank fails on it, the next answer is that error.
    pub fn tell<R: Serialize>(&self, request: R) {
        if let Some(link) = self.link.as_ref().filter(|link| link.is_leading.load(Relaxed)) {
            send(link, &Envelope { request, returns: false, failure: None });
        }
    }

    /// Sends a request, and returns it as the last rank has left it.
    pub fn ask<R: Serialize + DeserializeOwned>(&self, request: R) -> Result<R> {
        let mut answer = None;
        self.ask_all(&mut std::iter::once(Ok((request, ()))), &mut |request, ()| answer = Some(request))?;
        Ok(answer.expect("each request is answered"))
    }

    /// Like [`ask`](Self::ask), with several requests under way at a time. What is paired with a request stays here.
    pub fn ask_all<R: Serialize + DeserializeOwned, T>(
        &self,
        requests: &mut dyn Iterator<Item = Result<(R, T)>>,
        on_answer: &mut dyn FnMut(R, T),
    ) -> Result<()> {
        let mut requests = requests.fuse();
        let Some(link) = &self.link else {
            return requests.try_for_each(|pair| pair.map(|(request, kept)| on_answer(request, kept)));
        };
        if !link.is_leading.load(Relaxed) {
            return Err(Error::other("the cluster has finished, so the layers on its other ranks are gone"));
        }
        let _asking = self.asking.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut outcome, mut waiting) = (Ok(()), VecDeque::new());
        loop {
            // With more under way, the last rank could be waiting for the leader while the leader waits to send.
            match (outcome.is_ok() && waiting.len() < QUEUE).then(|| requests.next()).flatten() {
                Some(Ok((request, kept))) => {
                    send(link, &Envelope { request, returns: true, failure: None });
                    waiting.push_back(kept);
                }
                Some(Err(error)) => outcome = Err(error),
                None => {
                    let Some(kept) = waiting.pop_front() else { return outcome };
                    let Envelope { request, failure, .. } = receive(link).expect("only the leader dismisses");
                    outcome = outcome.and(failure.map_or(Ok(()), |failure| Err(failure.into_error())));
                    if outcome.is_ok() {
                        on_answer(request, kept);
                    }
                }
            }
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        // A rank that panics ends the job, and must not wait for room in a queue.
        if let Some(link) = self.link.as_ref().filter(|_| !std::thread::panicking()) {
            link.dismiss();
        }
    }
}
