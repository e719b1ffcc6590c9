//! Timestamps, and the formatting of times and durations.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Milliseconds since 1970, stored as RFC 3339 text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnixMillis(pub i64);

impl UnixMillis {
    /// Returns the current system time.
    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }

    /// Converts `seconds` since the Unix epoch, saturating on overflow.
    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    /// Converts a file timestamp as returned by `stat`.
    pub fn from_unix_parts(seconds: i64, nanoseconds: i64) -> Self {
        Self::from_seconds(seconds).add_millis(nanoseconds / 1_000_000)
    }

    /// Adds `millis`, saturating on overflow.
    pub fn add_millis(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    fn to_timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or_default()
    }
}

/// The current time and the time zone used for display.
#[derive(Clone, Debug)]
pub struct Clock {
    pub now: UnixMillis,
    pub zone: TimeZone,
}

impl Clock {
    /// Returns the current time in the system time zone.
    pub fn system() -> Self {
        Self { now: UnixMillis::now(), zone: TimeZone::system() }
    }

    /// Formats `time` as a time of day if it is on the current date, and otherwise as a date.
    /// Unlike an age, this stays correct without periodic redraws.
    pub fn format_short(&self, time: UnixMillis) -> String {
        let is_same_day = self.format(time, "%F") == self.format(self.now, "%F");
        self.format(time, if is_same_day { "%H:%M" } else { "%b %d" })
    }

    /// Formats `time` as `YYYY-MM-DD hh:mm`.
    pub fn format_full(&self, time: UnixMillis) -> String {
        self.format(time, "%F %H:%M")
    }

    fn format(&self, time: UnixMillis, pattern: &str) -> String {
        time.to_timestamp().to_zoned_datetime(self.zone.clone()).strftime(pattern).to_string()
    }
}

/// Formats `millis` as in `1.5s`, `45s`, `12m` or `2h05m`.
pub fn format_duration(millis: u64) -> String {
    match millis / 1000 {
        0..10 => format!("{:.1}s", millis as f64 / 1000.0),
        seconds @ 10..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// Formats the time from `since` to `now`. The result changes at most once a minute.
pub fn format_age(since: UnixMillis, now: UnixMillis) -> String {
    match now.0.saturating_sub(since.0) / 60_000 {
        ..1 => "under 1 min".to_owned(),
        minutes @ ..120 => format!("{minutes} min"),
        minutes @ ..2880 => format!("{} h", minutes / 60),
        minutes => format!("{} days", minutes / 1440),
    }
}

impl Serialize for UnixMillis {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.to_timestamp())
    }
}

impl<'de> Deserialize<'de> for UnixMillis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed: Timestamp =
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)?;
        Ok(Self(parsed.as_millisecond()))
    }
}
