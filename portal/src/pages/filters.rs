//! How templates write figures. Each comes with its unit, after a space that does not break.

use askama::{Result, Values, filter_fn};
use jiff::Timestamp;
use oclave_protocol::Size;

#[filter_fn]
pub fn bytes(count: &u64, _: &dyn Values) -> Result<String> {
    Ok(Size(*count).rounded().to_string().replace(' ', "\u{a0}"))
}

/// So many `unit`s a second.
#[filter_fn]
pub fn rate(per_second: &f64, _: &dyn Values, unit: &str) -> Result<String> {
    Ok(format!("{}{unit}/s", scaled(*per_second, &["", "k", "M", "G", "T", "P", "E"])))
}

#[filter_fn]
pub fn seconds(seconds: &f64, _: &dyn Values) -> Result<String> {
    Ok(duration(*seconds))
}

#[filter_fn]
pub fn percent(share: &f32, _: &dyn Values) -> Result<String> {
    Ok(format!("{:.0}%", bounded(*share) * 100.0))
}

/// A share as an SVG length.
#[filter_fn]
pub fn length(share: &f32, _: &dyn Values) -> Result<String> {
    Ok(format!("{:.1}%", bounded(*share) * 100.0))
}

#[filter_fn]
pub fn share_of(part: &u64, _: &dyn Values, whole: &u64) -> Result<f32> {
    Ok(*part as f32 / *whole as f32)
}

#[filter_fn]
pub fn utc(at: &Timestamp, _: &dyn Values) -> Result<String> {
    Ok(at.strftime("%F %T UTC").to_string())
}

#[filter_fn]
pub fn ago(at: &Timestamp, _: &dyn Values) -> Result<String> {
    Ok(age(at.duration_until(Timestamp::now()).as_secs()))
}

/// Gives a message a capital and a full stop.
#[filter_fn]
pub fn sentence(message: &str, _: &dyn Values) -> Result<String> {
    Ok(as_sentence(message))
}

/// Three digits, and the name of the power of 1,000 that they count.
fn scaled(mut value: f64, names: &[&str]) -> String {
    let mut power = 0;
    while value >= 999.5 && power + 1 < names.len() {
        (value, power) = (value / 1000.0, power + 1);
    }
    let decimals = [9.995, 99.95].into_iter().filter(|&next| value > 0.0 && value < next).count();
    // The sum of no floats is -0.0.
    format!("{:.decimals$}\u{a0}{}", value.abs(), names[power])
}

fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..60 => scaled((seconds * 1e6).round().max(0.0), &["µs", "ms", "s"]),
        whole @ ..3600 => format!("{}\u{a0}min {}\u{a0}s", whole / 60, whole % 60),
        whole => format!("{}\u{a0}h {}\u{a0}min", whole / 3600, whole / 60 % 60),
    }
}

fn age(seconds: i64) -> String {
    let unit = [(86_400, "d"), (3600, "h"), (60, "min")].into_iter().find(|&(length, _)| seconds >= length);
    unit.map_or("just now".to_owned(), |(length, name)| format!("{}\u{a0}{name} ago", seconds / length))
}

/// Nodes may report anything, and a share of nothing is NaN.
fn bounded(share: f32) -> f32 {
    if share > 0.0 { share.min(1.0) } else { 0.0 }
}

fn as_sentence(message: &str) -> String {
    let mut sentence = message.trim().to_owned();
    // A first word such as `gpu-03/0` is a name, whose case matters.
    let first_word = sentence.split(' ').next().unwrap_or_default();
    if !first_word.is_empty() && first_word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        sentence[..1].make_ascii_uppercase();
    }
    if !sentence.ends_with(['.', '?', '!']) {
        sentence.push('.');
    }
    sentence
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_into_the_next_unit() {
        let cases = [
            (-1.0, "0 µs"),
            (0.000_412, "412 µs"),
            (0.000_999_7, "1.00 ms"),
            (0.009_996, "10.0 ms"),
            (0.999_6, "1.00 s"),
            (59.4, "59.4 s"),
            (59.96, "1 min 0 s"),
            (3599.7, "1 h 0 min"),
            (93_784.0, "26 h 3 min"),
        ];
        for (seconds, text) in cases {
            assert_eq!(duration(seconds).replace('\u{a0}', " "), text);
        }
    }

    #[test]
    fn ages_use_the_largest_whole_unit() {
        assert_eq!([-5, 59, 3599, 86_400].map(age), ["just now", "just now", "59\u{a0}min ago", "1\u{a0}d ago"]);
    }

    #[test]
    fn impossible_shares_stay_inside_the_meter() {
        assert_eq!([f32::NAN, -1.0, 0.25, f32::INFINITY].map(bounded), [0.0, 0.0, 0.25, 1.0]);
    }

    #[test]
    fn sentences_keep_the_case_of_names() {
        let sentences = ["no GPU is free", "gpu-03/0 is busy.", "été"].map(as_sentence);
        assert_eq!(sentences, ["No GPU is free.", "gpu-03/0 is busy.", "été."]);
    }
}
