//! Gathers the files that a source includes, so that it can be built on another machine.
//!
//! Conditions are not evaluated: every `#include` whose file exists is followed, and any other is
//! left for the compiler, which minds it only if it is reached.

mod directives;
mod options;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Component, Path, PathBuf},
};

use self::{
    directives::{Directive, directives, identifier},
    options::Options,
};
use crate::named;

/// Of all included files together.
pub const MOST_BYTES: usize = 64 << 20;
pub const MOST_FILES: usize = 4096;
/// How many macros one `#include` may go through.
const MOST_EXPANSIONS: usize = 256;

/// A source that includes only `headers`, by their relative paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolved {
    pub text: String,
    pub headers: BTreeMap<String, String>,
    /// Without `-I`.
    pub options: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}: a program may include at most {MOST_FILES} files and {mib} MiB; include fewer", mib = MOST_BYTES >> 20)]
pub struct TooLarge(String);

/// Looks for `"name"` beside its includer, then as for `<name>`: among the `embedded` headers, in the
/// folders of `-I`, and in the current one. `read` gives a file's text, and a path that is the same
/// however the file was reached.
pub fn resolve(
    source: &str,
    options: &str,
    embedded: &BTreeMap<String, String>,
    read: impl FnMut(&Path) -> Option<(PathBuf, String)>,
) -> Result<Resolved, TooLarge> {
    let Options { folders, macros, rest } = Options::parse(options);
    let embedded = embedded.iter().map(|(name, text)| (tidy(Path::new(name)), &**text)).collect();
    let mut search = Search {
        folders,
        embedded,
        read,
        tried: HashMap::new(),
        known: HashMap::new(),
        files: Vec::new(),
        bytes: 0,
        macros: HashMap::new(),
    };
    macros.into_iter().for_each(|(name, value)| search.define(&name, &value));
    search.add(Location::Embedded("<source>".into()), source);

    // A macro may be defined in a file that is found later than its use, so go round until nothing is new.
    let mut headers = BTreeMap::new();
    loop {
        let (found, mut rewritten) = (search.files.len(), Vec::new());
        while rewritten.len() < search.files.len() {
            rewritten.push(search.rewrite(rewritten.len(), &mut headers)?);
        }
        if search.files.len() == found {
            let mut texts = rewritten.into_iter().enumerate();
            let (_, text) = texts.next().expect("the source is the first file");
            headers.extend(texts.map(|(index, text)| (flat_name(index), text)));
            return Ok(Resolved { text, headers, options: rest });
        }
    }
}

/// The files that `text` itself names in an `#include`.
pub fn included_by(text: &str) -> impl Iterator<Item = String> {
    let includes = directives(text.trim_start_matches('\u{feff}')).into_iter().filter(|it| it.name == "include");
    includes.filter_map(|directive| file_name(&directive.rest).map(str::to_owned))
}

fn file_name(operand: &str) -> Option<&str> {
    let between = |open, close| Some(operand.strip_prefix(open)?.split_once(close)?.0);
    between('"', '"').or(between('<', '>'))
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Location {
    Embedded(PathBuf),
    Disk(PathBuf),
}

impl Location {
    fn path(&self) -> &Path {
        let (Self::Embedded(path) | Self::Disk(path)) = self;
        path
    }
}

struct File {
    location: Location,
    text: String,
    includes: Vec<Directive>,
}

struct Search<'a, R> {
    folders: Vec<PathBuf>,
    embedded: HashMap<PathBuf, &'a str>,
    read: R,
    /// Indices into `files`, by every location asked for and by the files' own.
    tried: HashMap<Location, Option<usize>>,
    known: HashMap<Location, usize>,
    files: Vec<File>,
    bytes: usize,
    /// Every value that each macro without parameters is given anywhere.
    macros: HashMap<String, Vec<String>>,
}

impl<R: FnMut(&Path) -> Option<(PathBuf, String)>> Search<'_, R> {
    fn define(&mut self, name: &str, value: &str) {
        self.macros.entry(name.to_owned()).or_default().push(value.trim().to_owned());
    }

    fn add(&mut self, location: Location, text: &str) -> usize {
        let text = text.trim_start_matches('\u{feff}');
        let mut includes = Vec::new();
        for directive in directives(text) {
            match (&*directive.name, identifier(&directive.rest)) {
                ("include", _) => includes.push(directive),
                ("define", (name, value)) if !value.starts_with('(') => self.define(name, value),
                _ => {}
            }
        }
        self.files.push(File { location, text: text.to_owned(), includes });
        self.files.len() - 1
    }

    /// A file with its includes renamed. One that may name several files stays, and gets `aliases` for them.
    fn rewrite(&mut self, index: usize, aliases: &mut BTreeMap<String, String>) -> Result<String, TooLarge> {
        let (mut rewritten, mut copied) = (String::new(), 0);
        for Directive { rest, span, .. } in self.files[index].includes.clone() {
            let names = self.names(&rest);
            for (name, beside) in &names {
                let Some(found) = self.find(Path::new(name), beside.then_some(index))? else { continue };
                let directive = format!("#include \"{}\"", flat_name(found));
                if names.len() == 1 {
                    let text = &self.files[index].text;
                    rewritten.extend([&text[copied..span.start], &directive]);
                    rewritten.extend(text[span.clone()].matches('\n'));
                    copied = span.end;
                } else if Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                    aliases.insert(name.clone(), directive + "\n");
                }
            }
        }
        let File { location, text, .. } = &self.files[index];
        Ok(named(&location.path().to_string_lossy(), &(rewritten + &text[copied..])))
    }

    /// The names that an operand may come to, each with whether it is in quotes.
    fn names(&self, operand: &str) -> Vec<(String, bool)> {
        let (mut names, mut pending) = (HashSet::new(), vec![operand.to_owned()]);
        for _ in 0..MOST_EXPANSIONS {
            let Some(operand) = pending.pop() else { break };
            let (name, rest) = identifier(&operand);
            if let Some(name) = file_name(&operand) {
                names.insert((name.to_owned(), operand.starts_with('"')));
            } else if let Some(argument) = rest.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
                // In an `#include`, a macro with a parameter is nearly always one that makes a string of it.
                names.insert((self.expand(argument.trim()), true));
            } else {
                pending.extend(self.macros.get(name).into_iter().flatten().take(MOST_EXPANSIONS).cloned());
            }
        }
        names.into_iter().collect()
    }

    /// Replaces the macros that have only one value.
    fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some(first) = text.chars().next() {
            let (word, rest) = text.split_at(identifier(text).0.len().max(first.len_utf8()));
            let only = self.macros.get(word).and_then(|values| values.first().filter(|_| values.len() == 1));
            expanded.push_str(only.map_or(word, |value| value));
            text = rest;
        }
        expanded
    }

    fn find(&mut self, name: &Path, includer: Option<usize>) -> Result<Option<usize>, TooLarge> {
        let beside = includer.map(|includer| match &self.files[includer].location {
            Location::Embedded(path) => Location::Embedded(tidy(&path.with_file_name("").join(name))),
            Location::Disk(path) => Location::Disk(path.with_file_name("").join(name)),
        });
        let on_disk = self.folders.iter().map(|folder| folder.join(name)).chain([name.to_owned()]).map(Location::Disk);
        let candidates: Vec<_> = beside.into_iter().chain([Location::Embedded(tidy(name))]).chain(on_disk).collect();
        for candidate in candidates {
            let found = match self.tried.get(&candidate) {
                Some(&found) => found,
                None => self.load(&candidate)?,
            };
            self.tried.insert(candidate, found);
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn load(&mut self, location: &Location) -> Result<Option<usize>, TooLarge> {
        let loaded = match location {
            Location::Embedded(path) => self.embedded.get(path).map(|&text| (location.clone(), text.to_owned())),
            Location::Disk(path) => (self.read)(path).map(|(own, text)| (Location::Disk(own), text)),
        };
        let Some((own, text)) = loaded else { return Ok(None) };
        if !self.known.contains_key(&own) {
            self.bytes += text.len();
            if self.bytes > MOST_BYTES || self.files.len() > MOST_FILES {
                return Err(TooLarge(location.path().display().to_string()));
            }
            let index = self.add(location.clone(), &text);
            self.known.insert(own.clone(), index);
        }
        Ok(self.known.get(&own).copied())
    }
}

/// One name for each file, so that `#pragma once` holds.
fn flat_name(index: usize) -> String {
    format!("oclave-include-{index}.h")
}

/// Without `.` and `..`, as far as the text alone allows.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => drop(tidy.pop()),
            part => tidy.push(part),
        }
    }
    tidy
}
