//! A short burst of datagrams that the receiver counts, which shows loss in one direction alone.
//!
//! After each small batch the sender asks for the count until it gets one. So a slow receiver is
//! never overrun, and a lost answer does not count as lost data.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use foldhash::HashMap;
use nodesleuth_proto::probe::{RoundId, Share};
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout};

use super::route::any_address;

const BATCHES: u64 = 100;
const BATCH: u16 = 8;
/// Below any MTU.
const DATA_BYTES: usize = 1000;
const LONGEST_BURST: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
const FIRST_WAIT: Duration = Duration::from_millis(5);
const LAST_WAIT: Duration = Duration::from_millis(40);
/// Holds a batch and a second of questions from every member at once.
pub const BUFFER_BYTES: usize = 1 << 20;
const MOST_SENDERS: usize = 64;

/// The round, the sender, the batch, and in an answer the count.
type Words = [u64; 4];
const QUESTION_BYTES: usize = size_of::<Words>();

fn encode(words: Words, length: usize) -> Vec<u8> {
    let mut bytes = words.map(u64::to_be_bytes).concat();
    bytes.resize(length, 0);
    bytes
}

async fn receive(socket: &UdpSocket) -> io::Result<(Words, usize, SocketAddr)> {
    let mut bytes = [0; QUESTION_BYTES + 1];
    let (length, from) = socket.recv_from(&mut bytes).await?;
    Ok((std::array::from_fn(|word| u64::from_be_bytes(bytes.as_chunks().0[word])), length, from))
}

pub async fn send(round: RoundId, to: SocketAddr, listened: bool) -> io::Result<Share> {
    let mut counted = Share::default();
    if !listened {
        return Ok(counted);
    }
    let socket = UdpSocket::bind(any_address(to.ip())).await?;
    let (sender, began, mut sent) = (fastrand::u64(..), Instant::now(), 0);
    // The first batch is empty, to see that someone counts; so is the last, for stragglers.
    for batch in 0.. {
        let words = [round, sender, batch, 0];
        let is_last = batch > BATCHES || began.elapsed() > LONGEST_BURST;
        for _ in (0..BATCH).filter(|_| batch > 0 && !is_last) {
            socket.send_to(&encode(words, DATA_BYTES), to).await?;
            sent += 1;
        }
        let Ok(arrived) = timeout(LONGEST_SILENCE, ask(&socket, words, to)).await else { break };
        counted = Share { sent, arrived: arrived?.min(sent.into()) as u16 };
        if is_last {
            break;
        }
    }
    Ok(counted)
}

async fn ask(socket: &UdpSocket, question: Words, to: SocketAddr) -> io::Result<u64> {
    let mut wait = FIRST_WAIT;
    loop {
        socket.send_to(&encode(question, QUESTION_BYTES), to).await?;
        let answer = async {
            loop {
                let (words, ..) = receive(socket).await?;
                if words[..3] == question[..3] {
                    return Ok(words[3]);
                }
            }
        };
        if let Ok(count) = timeout(wait, answer).await {
            return count;
        }
        wait = LAST_WAIT.min(2 * wait);
    }
}

pub async fn answer(round: RoundId, socket: UdpSocket) {
    let mut counts = HashMap::<u64, u64>::default();
    while let Ok(([its_round, sender, batch, _], length, from)) = receive(&socket).await {
        if its_round != round || counts.len() >= MOST_SENDERS && !counts.contains_key(&sender) {
            continue;
        }
        let count = counts.entry(sender).or_default();
        if length == QUESTION_BYTES {
            // The sender asks again.
            let _ = socket.send_to(&encode([round, sender, batch, *count], length), from).await;
        } else {
            *count += 1;
        }
    }
}
