//! Gathers close events on a thread of its own, since the kernel queues only a few hundred.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv, sockopt};

use super::diag::{self, Socket};

const MAX_WAITING: usize = 100_000;
const WANTED_BUFFER_BYTES: usize = 4 << 20;
/// The thread lets events pile up for as long as this flow of them would take to fill the buffer.
const BURST_BYTES_PER_MS: usize = 64 << 10;

#[derive(Default)]
pub struct Closed {
    pub sockets: Vec<Socket>,
    /// Times that events were lost for lack of room.
    pub overruns: u64,
}

pub struct Closes(Arc<Mutex<Closed>>);

impl Closes {
    pub fn subscribe() -> rustix::io::Result<Self> {
        let socket = diag::subscribe_to_closes()?;
        sockopt::set_socket_recv_buffer_size(&socket, WANTED_BUFFER_BYTES)?;
        let room = sockopt::socket_recv_buffer_size(&socket)?;
        let nap = Duration::from_millis((room / BURST_BYTES_PER_MS) as u64);
        let closed = Arc::default();
        let weak = Arc::downgrade(&closed);
        thread::spawn(move || listen(&socket, nap, &weak));
        Ok(Self(closed))
    }

    pub fn take(&self) -> Closed {
        std::mem::take(&mut self.0.lock())
    }
}

fn listen(socket: &OwnedFd, nap: Duration, closed: &Weak<Mutex<Closed>>) {
    let mut buffer = [0; 4096];
    let mut flags = RecvFlags::empty();
    loop {
        let received = recv(socket, &mut buffer, flags);
        let Some(closed) = closed.upgrade() else { return };
        flags = RecvFlags::DONTWAIT;
        match received {
            Ok((length, _)) => {
                let _ = diag::parse(&buffer[..length], |socket| {
                    let mut closed = closed.lock();
                    if closed.sockets.len() < MAX_WAITING {
                        closed.sockets.push(socket);
                    } else {
                        closed.overruns += 1;
                    }
                });
            }
            Err(Errno::NOBUFS) => closed.lock().overruns += 1,
            Err(_) => {
                thread::sleep(nap);
                flags = RecvFlags::empty();
            }
        }
    }
}
