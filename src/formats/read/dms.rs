//! Parses latitudes and longitudes in decimal degrees or in degrees, minutes and seconds (DMS).

const COMPONENTS_PER_DEGREE: [f64; 3] = [1.0, 60.0, 3600.0];
/// The symbols, besides whitespace, that can follow degrees, minutes or seconds.
const COMPONENT_SEPARATORS: &str = "°º˚'\"′″’”:";
/// A spreadsheet marks a number as text with a leading apostrophe, or as `="..."`.
const SPREADSHEET_QUOTES: &str = "'\"=";

/// Accepts decimal degrees with a decimal point or comma, or DMS, with a sign or a hemisphere letter.
///
/// `positive_letter` and `negative_letter` are the upper-case hemisphere letters: N and S, or E and W.
pub fn parse_degrees(text: &str, [positive_letter, negative_letter]: [char; 2]) -> Option<f64> {
    let normalized = text.to_uppercase().replace('−', "-").replace(',', ".");
    let unquoted = normalized.trim_matches(|c: char| c.is_whitespace() || SPREADSHEET_QUOTES.contains(c));
    let signed_angle = unquoted.trim_matches([positive_letter, negative_letter]).trim();
    let is_negative =
        signed_angle.starts_with('-') || unquoted.starts_with(negative_letter) || unquoted.ends_with(negative_letter);

    let components: Vec<f64> = signed_angle
        .trim_start_matches(['-', '+'])
        .split(|c: char| c.is_whitespace() || COMPONENT_SEPARATORS.contains(c))
        .filter(|component| !component.is_empty())
        .map(|component| component.parse().ok())
        .collect::<Option<_>>()?;
    let (last_component, leading_components) = components.split_last()?;
    let is_valid = components.len() <= COMPONENTS_PER_DEGREE.len()
        && last_component.is_finite()
        && leading_components.iter().all(|component| component.fract() == 0.0)
        && components[1..].iter().all(|component| (0.0..=60.0).contains(component));
    if !is_valid {
        return None;
    }
    let degrees = sum_dms_components(components);
    Some(if is_negative { -degrees } else { degrees })
}

/// Converts degrees, optionally followed by minutes and seconds, to decimal degrees.
pub fn sum_dms_components(components: impl IntoIterator<Item = f64>) -> f64 {
    components.into_iter().zip(COMPONENTS_PER_DEGREE).map(|(component, per_degree)| component / per_degree).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equivalent_longitude_notations_parse_to_the_same_value() {
        let notations =
            ["-0.51", "−0,51", "0.51 W", "w0.51°", "-0°30'36\"", "0° 30.6′ W", "0 30 36 W", "'-0.51", "-5.1E-01"];
        for text in notations {
            assert!((parse_degrees(text, ['E', 'W']).unwrap() + 0.51).abs() < 1e-12, "{text}");
        }
    }

    #[test]
    fn invalid_longitudes_are_rejected() {
        for text in ["", "east", "8.5 N", "8.545.600", "8 75", "8.5 30", "NaN", "inf"] {
            assert_eq!(parse_degrees(text, ['E', 'W']), None, "{text}");
        }
    }
}
