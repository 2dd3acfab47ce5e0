//! Values as MessagePack with named fields, in a zstd frame with a checksum.

use std::io::{self, BufReader, BufWriter};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

const LEVEL: i32 = 1;
const BUFFER: usize = 64 << 10;

/// For a value too large to hold twice.
pub fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), LEVEL)?;
    encoder.include_checksum(true)?;
    let mut buffered = BufWriter::with_capacity(BUFFER, encoder);
    rmp_serde::encode::write_named(&mut buffered, value)?;
    Ok(buffered.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?)
}

pub fn unpack<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    // The checksum comes last, and a deserializer must not see corrupt input.
    verify(body)?;
    Ok(rmp_serde::from_read(BufReader::with_capacity(BUFFER, zstd::Decoder::with_buffer(body)?))?)
}

/// Returns how many bytes the body holds.
pub fn verify(body: &[u8]) -> Result<u64> {
    ensure!(!body.is_empty(), "the body is empty");
    Ok(io::copy(&mut zstd::Decoder::with_buffer(body)?, &mut io::sink())?)
}

/// For many small values, which share its buffers.
pub struct Packer {
    compressor: zstd::bulk::Compressor<'static>,
    decompressor: zstd::bulk::Decompressor<'static>,
}

impl Packer {
    /// No commit comes near this.
    const LARGEST: usize = 1 << 30;

    pub fn new() -> Result<Self> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        compressor.include_checksum(true)?;
        Ok(Self { compressor, decompressor: zstd::bulk::Decompressor::new()? })
    }

    pub fn pack(&mut self, value: &impl Serialize) -> Result<Vec<u8>> {
        Ok(self.compressor.compress(&rmp_serde::to_vec_named(value)?)?)
    }

    pub fn unpack<T: DeserializeOwned>(&mut self, body: &[u8]) -> Result<T> {
        let plain = self.decompressor.decompress(body, Self::size(body).min(Self::LARGEST))?;
        Ok(rmp_serde::from_slice(&plain)?)
    }

    /// How many bytes one of its bodies holds.
    pub fn size(body: &[u8]) -> usize {
        zstd::zstd_safe::get_frame_content_size(body).ok().flatten().unwrap_or(0) as usize
    }
}
