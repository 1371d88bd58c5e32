//! Users' own file names and line numbers in compilers' messages.

const DIRECTIVE: &str = "#line 1 \"";

/// Makes a compiler's messages about `text` name it `name`, with its own line numbers.
pub fn named(name: &str, text: &str) -> String {
    let name = name.replace('\\', "\\\\").replace('"', "\\\"");
    // A byte order mark is allowed only at the very start of a file.
    format!("{DIRECTIVE}{name}\"\n{}", text.trim_start_matches('\u{feff}'))
}

/// Does the same for a compiler that ignores `#line`, as NVIDIA's does, and calls the [`named`] `text` `file`.
pub fn rename_in_log(log: String, file: &str, text: &str) -> String {
    let name = text.lines().next().and_then(|line| line.strip_prefix(DIRECTIVE)?.strip_suffix('"'));
    let Some(name) = name.map(|name| name.replace("\\\"", "\"").replace("\\\\", "\\")) else { return log };
    let place = format!("{file}:");
    let mut parts = log.split(&place);
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |renamed, part| {
        let (line, rest) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap_or(part.len()));
        let line = line.parse::<usize>().map(|line| line.saturating_sub(1).to_string()).unwrap_or_default();
        renamed + &name + ":" + &line + rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_ignores_the_directive_gets_the_users_names_and_lines() {
        let log = "In file included from <kernel>:2:\n<kernel>:10:19: error: no".to_owned();
        let renamed = rename_in_log(log.clone(), "<kernel>", &named(r#"my "a\b".cl"#, "text"));
        assert_eq!(renamed, "In file included from my \"a\\b\".cl:1:\nmy \"a\\b\".cl:9:19: error: no");
        assert_eq!(rename_in_log(log.clone(), "<kernel>", "text"), log);
    }
}
