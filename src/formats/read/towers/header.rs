//! Identifies the columns or properties of a tower list by the words in their names.

use anyhow::{Result, bail};

/// Space-separated, lower-case words that are alternatives to each other.
type WordList = &'static str;
/// A column name matches if it has a word from each list, and no words outside these lists and `IGNORED_WORDS`.
type HeaderPattern = &'static [WordList];
/// The patterns for one column, in descending priority.
pub type HeaderPatterns = &'static [HeaderPattern];

const STRUCTURE_WORDS: WordList = "tower structure pylon pole mast support str";
const IDENTIFIER_WORDS: WordList = "id name no nr num number label code ref";
const STRING_WORDS: WordList = "string strings";
const COUNT_WORDS: WordList = "count no nr num number qty quantity expected";
const IGNORED_WORDS: WordList = "of deg degree degrees dec decimal dd dms wgs gps coord coordinate n e";

pub const LATITUDE: HeaderPatterns = &[&["latitude lat"], &["y"]];
pub const LATITUDE_MINUTES: HeaderPatterns = &[&["latitude lat", "min mins minute minutes"]];
pub const LONGITUDE: HeaderPatterns = &[&["longitude lon lng long"], &["x"]];
pub const STRING_COUNT: HeaderPatterns =
    &[&[STRING_WORDS, COUNT_WORDS], &["strings"], &["insulator", "strings"], &["insulator", STRING_WORDS, COUNT_WORDS]];
pub const NAME: HeaderPatterns =
    &[&[STRUCTURE_WORDS, IDENTIFIER_WORDS], &[STRUCTURE_WORDS], &["name"], &["ref label"], &[IDENTIFIER_WORDS]];
const LINE_WORDS: WordList = "line powerline";
pub const LINE: HeaderPatterns = &[
    &[LINE_WORDS, "name"],
    &[LINE_WORDS],
    &[LINE_WORDS, IDENTIFIER_WORDS],
    &["feeder"],
    &["feeder", IDENTIFIER_WORDS],
    &["circuit"],
    &["circuit", IDENTIFIER_WORDS],
];
pub const CIRCUIT_COUNT: HeaderPatterns = &[
    &["circuits"],
    &["circuits", COUNT_WORDS],
    &["circuit", "count qty quantity"],
    &["circuits", "per", STRUCTURE_WORDS],
];

/// What a column with a number of strings counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CountScope {
    Row,
    Circuit,
}

/// Recognises the descriptive names of a string count, such as `Total insulator strings per tower`. Any other word, as
/// in `Strings per phase` or `Damaged strings`, means that the column counts something else.
pub fn classify_string_count(column_name: &str) -> Option<CountScope> {
    const OTHER_WORDS: WordList = "insulator insulators insul ins total per on each the circuit";
    let words = split_words(&separate_camel_case(column_name));
    let has_word = |list| words.iter().any(|word| contains_word(list, word));
    let allowed_lists = [STRING_WORDS, COUNT_WORDS, STRUCTURE_WORDS, IGNORED_WORDS, OTHER_WORDS];
    let is_count = (has_word("strings") || has_word("string") && has_word("count qty quantity total"))
        && words.iter().all(|word| allowed_lists.iter().any(|list| contains_word(list, word)));
    is_count.then_some(if has_word("circuit") { CountScope::Circuit } else { CountScope::Row })
}

/// The index of the first column name that matches the highest-priority pattern.
pub fn find_first_column(column_names: &[&str], patterns: HeaderPatterns) -> Option<usize> {
    patterns.iter().find_map(|pattern| column_names.iter().position(|name| matches_pattern(name, pattern)))
}

/// The index of the column name that matches the highest-priority pattern. Two matches of that pattern are an error.
pub fn find_column(column_names: &[&str], patterns: HeaderPatterns) -> Result<Option<usize>> {
    for pattern in patterns {
        let mut matches = column_names.iter().enumerate().filter(|(_, name)| matches_pattern(name, pattern));
        let Some((index, first_name)) = matches.next() else { continue };
        if let Some((_, second_name)) = matches.next() {
            bail!("ambiguous column names: both `{first_name}` and `{second_name}` match the same field; rename one");
        }
        return Ok(Some(index));
    }
    Ok(None)
}

fn matches_pattern(column_name: &str, pattern: HeaderPattern) -> bool {
    let words = split_words(column_name);
    if let ([prefixes, suffixes], [word]) = (pattern, words.as_slice())
        && is_concatenation(word, prefixes, suffixes)
    {
        return true;
    }
    let has_word_from_each_list = pattern.iter().all(|list| words.iter().any(|word| contains_word(list, word)));
    let is_allowed =
        |word: &str| contains_word(IGNORED_WORDS, word) || pattern.iter().any(|list| contains_word(list, word));
    has_word_from_each_list && words.iter().all(|word| is_allowed(word))
}

/// The runs of letters, in lower case.
fn split_words(column_name: &str) -> Vec<String> {
    column_name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn separate_camel_case(column_name: &str) -> String {
    let mut text = String::new();
    for character in column_name.chars() {
        if character.is_uppercase() && text.ends_with(char::is_lowercase) {
            text.push(' ');
        }
        text.push(character);
    }
    text
}

/// Whether `word` is one of `prefixes` directly followed by one of `suffixes`, as in `towerid`.
fn is_concatenation(word: &str, prefixes: WordList, suffixes: WordList) -> bool {
    prefixes.split(' ').filter_map(|prefix| word.strip_prefix(prefix)).any(|suffix| contains_word(suffixes, suffix))
}

fn contains_word(list: WordList, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}
