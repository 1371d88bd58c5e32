use std::ops::Range;

/// A preprocessor line, with its continuations joined and its comments blanked.
#[derive(Clone)]
pub struct Directive {
    pub name: String,
    pub rest: String,
    /// From `#` to just before the line's end.
    pub span: Range<usize>,
}

pub fn directives(text: &str) -> Vec<Directive> {
    let mut characters = spliced(text).chain([(text.len(), '\n')]).peekable();
    let (mut found, mut line, mut start, mut closer) = (Vec::new(), String::new(), None, None);
    while let Some((at, character)) = characters.next() {
        let mut next_is = |wanted| characters.next_if(|&(_, next)| next == wanted).is_some();
        match (character, closer) {
            ('\n', _) => {
                if let Some((start, directive)) = start.zip(line.trim().strip_prefix('#')) {
                    let (name, rest) = identifier(directive.trim_start());
                    found.push(Directive { name: name.to_owned(), rest: rest.trim().to_owned(), span: start..at });
                }
                line.clear();
                (start, closer) = (None, None);
            }
            ('/', None) if next_is('/') => while characters.next_if(|&(_, next)| next != '\n').is_some() {},
            ('/', None) if next_is('*') => {
                let mut last = ' ';
                characters.find(|&(_, next)| std::mem::replace(&mut last, next) == '*' && next == '/');
                line.push(' ');
            }
            _ => {
                closer = match (character, closer) {
                    ('"' | '\'', None) => Some(character),
                    ('<', None) if line.trim_end().ends_with("include") => Some('>'),
                    _ => closer.filter(|&closer| closer != character),
                };
                start = start.or((character == '#').then_some(at));
                line.push(character);
                if character == '\\' && closer.is_some() {
                    line.extend(characters.next_if(|&(_, next)| next != '\n').map(|(_, escaped)| escaped));
                }
            }
        }
    }
    found
}

/// The word that `text` starts with, which may be empty, and the rest.
pub fn identifier(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(|character: char| character != '_' && !character.is_ascii_alphanumeric()).unwrap_or(text.len()),
    )
}

/// Characters and their offsets, without the backslashes that end lines or those lines' ends.
fn spliced(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut resume = 0;
    text.char_indices().filter(move |&(at, character)| {
        if character == '\\'
            && let Some(next_line) = text[at + 1..].trim_start_matches([' ', '\t', '\r']).strip_prefix('\n')
        {
            resume = text.len() - next_line.len();
        }
        at >= resume
    })
}
