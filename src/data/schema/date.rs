//! Dates and times: how they are spelled, and the features that they become.

use std::{f64::consts::TAU, fmt::Write, ops::Range};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Weekday};
use serde::{Deserialize, Serialize};

pub const DAY_SECONDS: i64 = 86_400;
const YEAR_DAYS: f64 = 365.2425;
const YEARS: Range<i32> = 1000..3000;

/// Spellings that can be read in one way only. `%b` and `%B` both read short and long names, but write different ones.
const PLAIN_PATTERNS: [&str; 20] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d-%B-%Y",
    "%d/%b/%Y",
    "%d%b%Y",
    "%d. %B %Y",
    "%d %B, %Y",
    "%b. %d, %Y",
    "%Y-%b-%d",
    "%Y年%m月%d日",
];
const DAY_FIRST_PATTERNS: [&str; 6] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y"];
const MONTH_FIRST_PATTERNS: [&str; 6] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y", "%m/%d/%y", "%m.%d.%y", "%m-%d-%y"];
/// A month stands for its first day.
const MONTH_PATTERNS: [&str; 7] = ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"];
const TIME_PATTERNS: [&str; 5] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M:%S%.f", "%H:%M"];
/// Spellings in which the time cannot be read apart from the date: C's `ctime`, and the basic form of ISO 8601.
const JOINED_PATTERNS: [&str; 3] = ["%b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"];

/// Which comes first in a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum DateOrder {
    /// `01/02/2024` is 1 February.
    DayFirst,
    /// `01/02/2024` is 2 January.
    MonthFirst,
}

/// A date, a time of day, or both.
pub struct Moment {
    /// Since 1970 began, by the clock that the cell was written by. A time zone is ignored, so that noon stays noon.
    pub seconds: i64,
    /// The `strftime` pattern that spells it.
    pub pattern: String,
}

impl Moment {
    /// Without an `order`, only the spellings that need none are read.
    pub fn parse(cell: &str, order: Option<DateOrder>) -> Option<Self> {
        if !(4..=48).contains(&cell.len()) || !cell.contains(|character: char| character.is_ascii_digit()) {
            return None;
        }
        if let Some((weekday, rest)) = weekday(cell) {
            // In `Mon 18:30` the weekday says what no date does, and must not be dropped.
            return Self::parse(rest, order)
                .filter(|moment| has_date(&moment.pattern))
                .map(|moment| Self { pattern: format!("{weekday}{}", moment.pattern), ..moment });
        }
        if let Some(plain) = without_ordinal(cell) {
            return Self::parse(&plain, order);
        }
        let ordered: &[&str] = match order {
            Some(DateOrder::DayFirst) => &DAY_FIRST_PATTERNS,
            Some(DateOrder::MonthFirst) => &MONTH_FIRST_PATTERNS,
            None => &[],
        };
        let compact: &[&str] = if cell.bytes().take_while(u8::is_ascii_digit).count() == 8 { &["%Y%m%d"] } else { &[] };
        let mut patterns = ordered.iter().chain(compact).chain(&PLAIN_PATTERNS);
        patterns
            .find_map(|pattern| Self::date(cell, pattern))
            .or_else(|| Self::month(cell))
            .or_else(|| Self::time(cell))
            .or_else(|| Self::joined(cell))
    }

    fn joined(cell: &str) -> Option<Self> {
        JOINED_PATTERNS.into_iter().find_map(|pattern| {
            let moment = NaiveDateTime::parse_from_str(cell, pattern).ok()?;
            YEARS
                .contains(&moment.year())
                .then(|| Self { seconds: moment.and_utc().timestamp(), pattern: pattern.into() })
        })
    }

    fn date(cell: &str, pattern: &str) -> Option<Self> {
        let (date, rest) = NaiveDate::parse_and_remainder(cell, pattern).ok()?;
        // chrono would read `1/2/21` as a day of the year 21, and the version number `1.2.10` as a date.
        let is_version = pattern.ends_with(".%y") && cell.len() - rest.len() < 8;
        if !YEARS.contains(&date.year()) || is_version {
            return None;
        }
        let seconds = date.and_time(NaiveTime::MIN).and_utc().timestamp();
        if rest.is_empty() {
            return Some(Self { seconds, pattern: pattern.into() });
        }
        let clock = rest.trim_start_matches([' ', 'T', ',']);
        let separator = &rest[..rest.len() - clock.len()];
        let time = Self::time(clock).filter(|_| !separator.is_empty())?;
        Some(Self { seconds: seconds + time.seconds, pattern: format!("{pattern}{separator}{}", time.pattern) })
    }

    fn month(cell: &str) -> Option<Self> {
        // `Jan-5` is a day without its year, and not a month of 2005.
        if cell.len() < "Jan-05".len() {
            return None;
        }
        let first_day = format!("{cell} 1");
        MONTH_PATTERNS.into_iter().find_map(|pattern| {
            Self::date(&first_day, &format!("{pattern} %d")).map(|moment| Self { pattern: pattern.into(), ..moment })
        })
    }

    fn time(cell: &str) -> Option<Self> {
        TIME_PATTERNS.into_iter().find_map(|pattern| {
            let (time, zone) = NaiveTime::parse_and_remainder(cell, pattern).ok()?;
            let is_offset = zone.trim_start().strip_prefix(['+', '-']).is_some_and(|offset| {
                offset.len() <= 5 && offset.bytes().all(|byte| byte.is_ascii_digit() || byte == b':')
            });
            let name = zone.trim_start();
            let is_abbreviation = (3..=4).contains(&name.len())
                && name.ends_with('T')
                && name.bytes().all(|byte| byte.is_ascii_uppercase());
            let is_zone = is_offset || is_abbreviation || ["", "Z", "UTC"].contains(&name);
            is_zone
                .then(|| Self { seconds: (time - NaiveTime::MIN).num_seconds(), pattern: format!("{pattern}{zone}") })
        })
    }
}

fn has_date(pattern: &str) -> bool {
    pattern.contains("%Y") || pattern.contains("%y")
}

/// The pattern of a weekday at the start of the cell, and what follows it.
fn weekday(cell: &str) -> Option<(String, &str)> {
    let (word, rest) = cell.split_once(' ')?;
    let name = word.trim_end_matches(',');
    name.parse::<Weekday>().ok()?;
    Some((format!("{}{} ", if name.len() == 3 { "%a" } else { "%A" }, &word[name.len()..]), rest))
}

/// `March 1, 2021` for `March 1st, 2021`.
fn without_ordinal(cell: &str) -> Option<String> {
    let start = cell.find(|character: char| character.is_ascii_digit())?;
    let ending = cell[start..].trim_start_matches(|character: char| character.is_ascii_digit());
    let rest = ["st", "nd", "rd", "th"].into_iter().find_map(|ordinal| ending.strip_prefix(ordinal))?;
    Some(format!("{}{rest}", &cell[..cell.len() - ending.len()]))
}

/// A period after which what happens may repeat.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Cycle {
    Year,
    Week,
    Day,
}

impl Cycle {
    fn days(self) -> f64 {
        match self {
            Self::Year => YEAR_DAYS,
            Self::Week => 7.0,
            Self::Day => 1.0,
        }
    }

    /// Three harmonics tell all seven weekdays apart.
    fn harmonics(self) -> u8 {
        if self == Self::Year { 2 } else { 3 }
    }
}

/// How a column's dates are spelled, and which cycles a network sees. A date's own value is in days since 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DateFormat {
    /// The `strftime` pattern that generated dates are written in.
    pattern: String,
    /// `None` if no training cell depended on the order.
    pub order: Option<DateOrder>,
    /// All training cells are multiples of so many seconds.
    step: i64,
    cycles: Vec<Cycle>,
}

impl DateFormat {
    /// `span` is the time from the first date to the last, in seconds.
    pub fn new(pattern: String, order: Option<DateOrder>, step: i64, span: i64) -> Self {
        let days = span as f64 / DAY_SECONDS as f64;
        // A cycle that the dates do not go round cannot be told from the trend.
        let cycles = [
            (Cycle::Year, days >= 0.9 * YEAR_DAYS),
            (Cycle::Week, days >= 13.0 && pattern.contains("%d")),
            (Cycle::Day, step < DAY_SECONDS),
        ];
        let cycles = cycles.into_iter().filter(|&(_, is_seen)| is_seen).map(|(cycle, _)| cycle).collect();
        Self { pattern, order, step, cycles }
    }

    pub fn read(&self, cell: &str) -> Option<f64> {
        let moment = Moment::parse(cell, self.order)?;
        (has_date(&moment.pattern) == has_date(&self.pattern)).then_some(moment.seconds as f64 / DAY_SECONDS as f64)
    }

    /// The nearest moment that the column could hold, in seconds.
    fn seconds(&self, days: f64) -> i64 {
        let step = self.step.max(1);
        ((days * DAY_SECONDS as f64 / step as f64).round() as i64).saturating_mul(step)
    }

    /// The time from one moment that the column could hold to the next, in days.
    pub fn step_days(&self) -> f64 {
        self.step.max(1) as f64 / DAY_SECONDS as f64
    }

    /// The nearest moment that the column could hold.
    pub fn nearest(&self, days: f64) -> f64 {
        self.seconds(days) as f64 / DAY_SECONDS as f64
    }

    /// `None` if the moment is beyond the calendar, or the pattern of a damaged file is invalid.
    pub fn write(&self, days: f64) -> Option<String> {
        let moment = DateTime::from_timestamp(self.seconds(days), 0)?.naive_utc();
        let mut cell = String::new();
        write!(cell, "{}", moment.format(&self.pattern)).ok().map(|()| cell)
    }

    fn harmonics(&self) -> impl Iterator<Item = (Cycle, u8)> {
        self.cycles.iter().flat_map(|&cycle| (1..=cycle.harmonics()).map(move |harmonic| (cycle, harmonic)))
    }

    /// The number of features that the cycles take.
    pub fn cycle_width(&self) -> usize {
        2 * self.harmonics().count()
    }

    /// A sine and a cosine for each harmonic of each cycle.
    pub fn cycle_features(&self, days: f64) -> impl Iterator<Item = f64> {
        self.harmonics().flat_map(move |(cycle, harmonic)| {
            let (sine, cosine) = (TAU * f64::from(harmonic) * (days / cycle.days()).rem_euclid(1.0)).sin_cos();
            // Rounding removes the last digits, which differ between platforms and would change the data's checksum.
            [sine, cosine].map(|value| (value * 4096.0).round() / 4096.0 + 0.0)
        })
    }

    pub fn cycle_names(&self) -> impl Iterator<Item = String> {
        self.harmonics().flat_map(|(cycle, harmonic)| ["sin", "cos"].map(|wave| format!("{cycle} {wave} {harmonic}")))
    }
}
