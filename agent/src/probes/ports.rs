//! The ports on which probes may listen.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// `None` turns probes off.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ports(Option<RangeInclusive<u16>>);

impl Ports {
    pub fn pick(&self) -> Option<u16> {
        self.0.clone().map(fastrand::u16)
    }
}

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("off") {
            return Ok(Self(None));
        }
        let (low, high) = text.split_once(['-', ':']).unwrap_or((text, text));
        match (low.trim().parse(), high.trim().parse()) {
            (Ok(low @ 1024..), Ok(high)) if low <= high => Ok(Self(Some(low..=high))),
            _ => Err("give a range within 1024-65535, such as 40000-40100, or off"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_a_port_or_off() {
        assert_eq!("2000 - 3000".parse(), Ok(Ports(Some(2000..=3000))));
        assert_eq!("2000".parse::<Ports>().unwrap().pick(), Some(2000));
        assert_eq!("Off".parse::<Ports>().unwrap().pick(), None);
        for text in ["22", "3000-2000", "2000-70000", ""] {
            assert!(text.parse::<Ports>().is_err(), "{text}");
        }
    }
}
