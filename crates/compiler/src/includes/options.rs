use std::path::PathBuf;

/// What build options say about includes.
#[derive(Default)]
pub struct Options {
    pub folders: Vec<PathBuf>,
    pub macros: Vec<(String, String)>,
    /// All but the folders, as they were written.
    pub rest: String,
}

impl Options {
    pub fn parse(options: &str) -> Self {
        let (mut parsed, mut kept) = (Self::default(), Vec::new());
        let mut words = words(options).peekable();
        while let Some(word) = words.next() {
            let (flag, joined) = word.split_at_checked(2).unwrap_or_default();
            let value = if joined.is_empty() { words.peek().copied() } else { Some(joined) };
            match (flag, value) {
                ("-I", Some(folder)) => {
                    parsed.folders.push(folder.trim_matches('\'').replace('"', "").replace("\\ ", " ").into());
                    words.next_if(|_| joined.is_empty());
                    continue;
                }
                ("-D", Some(definition)) => {
                    let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                    // A string may be written "x", \"x\" or "\"x\"".
                    let plain = value.replace("\\\"", "\"");
                    let inner = plain.strip_prefix("\"\"").and_then(|rest| rest.strip_suffix("\"\""));
                    parsed.macros.push((name.to_owned(), inner.map_or(plain.clone(), |inner| format!("\"{inner}\""))));
                }
                _ => {}
            }
            kept.push(word);
        }
        Self { rest: kept.join(" "), ..parsed }
    }
}

/// Splits at white space that is neither quoted nor escaped.
fn words(options: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut escaped) = (None, false);
    let parts = move |character: char| {
        match (std::mem::take(&mut escaped), character, quote) {
            (true, ..) => return false,
            (_, '\\', _) => escaped = true,
            (_, '"' | '\'', None) => quote = Some(character),
            _ => quote = quote.filter(|&quote| quote != character),
        }
        quote.is_none() && character.is_whitespace()
    };
    options.split(parts).filter(|word| !word.is_empty())
}
