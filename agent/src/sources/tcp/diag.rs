//! The kernel's `sock_diag` interface: dumps of TCP sockets, and an event for each that closes.
//!
//! Records are read in place, since a busy node yields tens of thousands in each dump.

use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
/// Unlike its successor, this request gives IPv4 and IPv6 in one walk of the kernel's table.
const TCPDIAG_GETSOCK: u16 = 18;
const REQUEST_AND_DUMP: u16 = 0x301;
const INET_DIAG_INFO: u16 = 2;
const HEADER_BYTES: usize = 16;
const SOCKET_BYTES: usize = 72;
/// The kernel puts no more than this in one datagram.
pub const DATAGRAM_BYTES: usize = 32 << 10;
/// Every state that can send: ESTABLISHED, SYN_SENT, FIN_WAIT1, CLOSE_WAIT, LAST_ACK and CLOSING.
const SENDING_STATES: u32 = 1 << 1 | 1 << 2 | 1 << 4 | 1 << 8 | 1 << 9 | 1 << 11;
/// SKNLGRP_INET_TCP_DESTROY and SKNLGRP_INET6_TCP_DESTROY, as a mask.
const DESTROY_GROUPS: u32 = 0b101;

/// A TCP socket's totals since it was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Socket {
    pub cookie: u64,
    pub local: IpAddr,
    pub peer: IpAddr,
    /// Retransmission time-outs in a row, up to now.
    pub backoffs: u8,
    /// The peer has sent something, if only a refusal.
    pub answered: bool,
    pub data_segments: u32,
    pub retransmits: u32,
    pub idle_ms: u32,
}

pub fn open() -> Result<OwnedFd> {
    let protocol = Some(netlink::SOCK_DIAG);
    net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)
}

pub fn subscribe_to_closes() -> Result<OwnedFd> {
    let socket = open()?;
    net::bind(&socket, &netlink::SocketAddrNetlink::new(0, DESTROY_GROUPS))?;
    Ok(socket)
}

pub fn dump(socket: &OwnedFd, buffer: &mut [u8], mut each: impl FnMut(Socket)) -> Result<()> {
    let mut request = [0; 76];
    let length = request.len() as u32;
    request[0..4].copy_from_slice(&length.to_ne_bytes());
    request[4..6].copy_from_slice(&TCPDIAG_GETSOCK.to_ne_bytes());
    request[6..8].copy_from_slice(&REQUEST_AND_DUMP.to_ne_bytes());
    request[19] = 1 << (INET_DIAG_INFO - 1);
    request[68..72].copy_from_slice(&SENDING_STATES.to_ne_bytes());
    net::send(socket, &request, SendFlags::empty())?;
    loop {
        let (length, _) = retry_on_intr(|| net::recv(socket, &mut *buffer, RecvFlags::empty()))?;
        if parse(&buffer[..length], &mut each)? {
            return Ok(());
        }
    }
}

/// Passes on each socket that talks to another host. Returns whether the dump has ended.
pub fn parse(mut datagram: &[u8], mut each: impl FnMut(Socket)) -> Result<bool> {
    while let (Some(length), Some(kind)) = (u32_at(datagram, 0), u16_at(datagram, 4)) {
        let body = datagram.get(HEADER_BYTES..length as usize).ok_or(Errno::BADMSG)?;
        if matches!(kind, NLMSG_DONE | NLMSG_ERROR) {
            return match u32_at(body, 0).unwrap_or(0).wrapping_neg() {
                errno @ 1..4096 => Err(Errno::from_raw_os_error(errno as i32)),
                _ => Ok(true),
            };
        }
        parse_socket(body).into_iter().for_each(&mut each);
        datagram = datagram.get((length as usize).next_multiple_of(4)..).unwrap_or_default();
    }
    Ok(false)
}

fn parse_socket(body: &[u8]) -> Option<Socket> {
    let address = |offset| match AddressFamily::from_raw((*body.first()?).into()) {
        AddressFamily::INET => bytes_at::<4>(body, offset).map(IpAddr::from),
        _ => bytes_at::<16>(body, offset).map(|bytes| IpAddr::from(bytes).to_canonical()),
    };
    let (local, peer) = (address(8)?, address(24)?);
    if peer.is_loopback() || peer.is_unspecified() || peer == local {
        return None;
    }
    let info = attribute(body.get(SOCKET_BYTES..)?, INET_DIAG_INFO)?;
    // `tcp_info` grows at its end. Before 4.6 it cannot tell data from acknowledgements, and
    // before 4.2 it counts no segments; a round-trip time then shows that the peer has answered.
    let answered = u32_at(info, 140).or(u32_at(info, 68))? > 0;
    Some(Socket {
        cookie: u64::from_ne_bytes(bytes_at(body, 44)?),
        local,
        peer,
        backoffs: *info.get(2)?,
        answered,
        data_segments: u32_at(info, 156).or(u32_at(info, 136)).unwrap_or(0),
        retransmits: u32_at(info, 100)?,
        idle_ms: u32_at(info, 44)?.min(u32_at(info, 56)?),
    })
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16_at(attributes, 0)?);
        let value = attributes.get(4..length)?;
        if u16_at(attributes, 2)? == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    bytes_at(bytes, offset).map(u16::from_ne_bytes)
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes_at(bytes, offset).map(u32::from_ne_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// One message about an IPv6 socket to ::ffff:10.0.0.2, with so many bytes of `tcp_info`.
    fn message(info_bytes: usize) -> Vec<u8> {
        let mut body = vec![0; SOCKET_BYTES + 4 + info_bytes];
        body[0] = AddressFamily::INET6.as_raw() as u8;
        body[34..40].copy_from_slice(&[0xff, 0xff, 10, 0, 0, 2]);
        body[72..74].copy_from_slice(&(4 + info_bytes as u16).to_ne_bytes());
        body[74..76].copy_from_slice(&INET_DIAG_INFO.to_ne_bytes());
        body[76 + 100..][..4].copy_from_slice(&9_u32.to_ne_bytes());
        let length = (HEADER_BYTES + body.len()) as u32;
        [&length.to_ne_bytes()[..], &TCPDIAG_GETSOCK.to_ne_bytes(), &[0; 10], &body].concat()
    }

    #[test]
    fn old_and_new_kernels_records_are_read_alike() {
        let mut seen = Vec::new();
        let datagram = [message(104), message(280)].concat();
        let has_ended = parse(&datagram, |socket| seen.push((socket.peer, socket.retransmits)));
        assert_eq!((has_ended, seen), (Ok(false), vec![([10, 0, 0, 2].into(), 9); 2]));
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        /// Small bytes make lengths that fit, and so lead deep into a message.
        #[test]
        fn any_body_is_read_within_its_bounds(
            body in prop::collection::vec(prop_oneof![3 => Just(0), 3 => 0..12_u8, 1 => any::<u8>()], 0..300),
            kind in 0..20_u16,
        ) {
            let length = (HEADER_BYTES + body.len()) as u32;
            let datagram = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &[0; 10], &body].concat();
            for bytes in [&datagram, &body] {
                let mut sockets = 0;
                let _ = parse(bytes, |_| sockets += 1);
                prop_assert!(sockets <= bytes.len() / (HEADER_BYTES + SOCKET_BYTES));
            }
        }

        #[test]
        fn a_damaged_datagram_yields_no_more_sockets(place in 0..196_usize, byte: u8, cut in 0..392_usize) {
            let mut datagram = [message(104), message(104)].concat();
            datagram[place] = byte;
            let mut sockets = 0;
            let _ = parse(&datagram[..cut], |_| sockets += 1);
            prop_assert!(sockets <= 1);
        }
    }
}
