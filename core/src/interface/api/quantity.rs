//! The API server rewrites a quantity in its own way: `0.5` comes back as `500m`.

use serde_json::Value;

pub(crate) fn same(left: &Value, right: &Value) -> bool {
    rounded_up(left, 9).is_some_and(|left| Some(left) == rounded_up(right, 9))
}

/// Requests and limits are also rounded up to a thousandth.
pub(crate) fn same_resource(left: &Value, right: &Value) -> bool {
    rounded_up(left, 3).is_some_and(|left| Some(left) == rounded_up(right, 3))
}

/// The quantity as a whole number of units of 10^-`places`.
pub(super) fn rounded_up(quantity: &Value, places: i32) -> Option<u128> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    let text = text.trim().trim_start_matches('+');
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
    let decimal =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|unit| *unit == suffix);
    let (factor, exponent) = match (binary, decimal) {
        (Some(index), _) => (1 << (10 * (index + 1)), 0),
        (_, Some(index)) => (1, 3 * (i32::try_from(index).ok()? - 3)),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
    };
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(factor)?;
    let exponent = exponent + places - i32::try_from(fraction.len()).ok()?;
    let power = 10_u128.checked_pow(exponent.unsigned_abs())?;
    if exponent < 0 { Some(digits.div_ceil(power)) } else { digits.checked_mul(power) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_the_same() {
        for (written, stored) in [
            (json!("0.5"), "500m"),
            (json!(0.25), "250m"),
            (json!(2), "2"),
            (json!("1024Mi"), "1Gi"),
            (json!("1.5Gi"), "1536Mi"),
            (json!("1e3"), "1k"),
            (json!("100u"), "1m"),
        ] {
            assert!(same_resource(&written, &json!(stored)), "{written} and {stored}");
        }
    }

    #[test]
    fn different_amounts_and_nonsense_are_not() {
        for (left, right) in
            [("1M", "1Mi"), ("1m", "1M"), ("lots", "heaps"), ("1e9999", "2e9999"), ("", "0")]
        {
            assert!(!same(&json!(left), &json!(right)), "{left} and {right}");
        }
    }
}
